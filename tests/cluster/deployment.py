"""The shop on three NATS servers, with two replicas of every service."""

import asyncio
import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.chaos.shop import Shop, read_plan
from tests.cluster.namespaces import HUB
from tests.cluster.nodes import NODES, Nodes
from tests.support.provider import calls
from threadline.store.subjects import DEFAULT_NAMESPACE
from threadline_cli.stack import programs
from threadline_cli.stack.environment import SERVICES, environment_for
from threadline_cli.stack.ports import LOOPBACK, free_port
from threadline_cli.stack.servers import PostgresServer
from threadline_cli.stack.service_process import ServiceProcess

REPLICAS = [(service, number) for service in SERVICES for number in (0, 1)]
WORKERS = {(service, number): f"{service}-{number}" for service in ("agent", "tools") for number in (0, 1)}
"""The hosts of those that need only NATS. The rest stay with Postgres and the model."""

HOSTS = (*NODES, *WORKERS.values())
SLOTS = 128
DRAIN_SECONDS = 30


def install_programs():
    """Before the network is left behind."""
    programs.nats_server()
    programs.postgres_bin()


class ClusterShop(Shop):
    def __init__(self, folder, network, env):
        super().__init__(folder, replicas=dict.fromkeys(SERVICES, 2), env=env, stack=partial(Deployment, network))

    async def _reply(self, request):
        """Like a real model, it calls only what it is offered, and tries another tool if told that one has gone."""
        plan, results = read_plan(request)
        await self.think(plan)
        if results and "There is no tool" not in results[-1]:
            return results[-1]
        name, arguments = plan["calls"][0]
        is_offered = name in [tool["function"]["name"] for tool in request["tools"]]
        return calls((name if is_offered and not results else "refund", arguments))


class Deployment:
    """Nothing starts a process again: one that ends unasked is reported, as `LocalStack` would report it."""

    namespace = DEFAULT_NAMESPACE

    def __init__(self, network, folder, *, replicas, env, log):
        self.network = network
        self.nodes = Nodes(folder.parent / "nats", network)
        self._folder = folder
        self._env = env
        self._log = log
        self._processes = {}

    def __enter__(self):
        for version in ("old", "new"):
            app = shutil.copytree(Path(__file__).parent / version, self._folder / version)
            shutil.copy(self._folder / "app.py", app / "shop.py")
            shutil.copy(self._folder / "threadline.yaml", app)
        with ExitStack() as exits:
            exits.enter_context(self.nodes)
            self.database_url = exits.enter_context(PostgresServer(self._folder.parent / "postgres")).url
            exits.callback(self._kill_all)
            self._exits = exits.pop_all()
        self.nats_url = self.nodes.url("client")
        self._ports = [free_port(), free_port()]
        self.gateway_urls = [f"http://{LOOPBACK}:{port}" for port in self._ports]
        return self

    def __exit__(self, *_):
        self._exits.close()

    def environment(self, user, host=HUB):
        urls = {"THREADLINE_NATS_URL": self.nodes.url(user, host), "THREADLINE_DATABASE_URL": self.database_url}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("THREADLINE_")}
        return inherited | urls | self._env

    def start(self, replica, version):
        (service, number), host = replica, WORKERS.get(replica, HUB)
        settings = {"STREAM_REPLICAS": len(NODES), "SLOTS": SLOTS, "PORT": self._ports[number]}
        env = self.environment(service, host) | {f"THREADLINE_{name}": str(each) for name, each in settings.items()}
        show = partial(self._log, f"{service}-{number}")
        with self.network.inside(host):
            process = ServiceProcess(service, self._folder / version, environment_for(service, env), show)
        process.show_output()
        self._processes[replica] = process

    async def replace(self, replica, version):
        process = self._processes.pop(replica)
        await asyncio.to_thread(process.stop, DRAIN_SECONDS + 5)
        if process.exit_code not in (0, -15):
            self._log("stack", f"{replica} ended with {process.exit_code} when it was asked to stop.")
        self.start(replica, version)

    def host_of(self, pid):
        return next(WORKERS[replica] for replica, process in self._processes.items() if process.pid == pid)

    def pids(self):
        """Raises if one has ended."""
        for replica, process in self._processes.items():
            assert process.exit_code is None, f"{replica} ended by itself:\n{process.tail()}"
        return {process.pid for process in self._processes.values()}

    def _kill_all(self):
        while self._processes:
            self._processes.popitem()[1].kill()
