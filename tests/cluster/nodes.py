"""Three NATS servers in one cluster, with the users and accounts of deploy/."""

import json
import os
import re
import secrets
import shutil
import socket
from pathlib import Path

import httpx

from tests.cluster.namespaces import HUB
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.waiting import wait_until

NODES = ("nats-1", "nats-2", "nats-3")
USERS = Path(__file__).parents[2] / "deploy" / "nats-users.conf"
START_SECONDS = 90

# docs/cluster.md gives the reasons for these.
CONFIG = """
server_name: {name}
listen: "{address}:{ports[client]}"
http: "{address}:{ports[monitor]}"
ping_interval: 10s
ping_max: 2
jetstream {{ store_dir: ".", sync_interval: always }}
cluster {{
  name: threadline
  listen: "{address}:{ports[route]}"
  advertise: "{advertised}"
  no_advertise: true
  routes: {routes}
  ping_interval: 1s
  ping_max: 3
}}
include "nats-users.conf"
"""


class Nodes:
    def __init__(self, folder, network):
        self.folder = folder
        self._network = network
        self._password = f"p{secrets.token_hex(16)}"
        self._ports = {}
        taken = set()
        while len(taken) < 3 * len(NODES):
            taken.add(free_port())
        for node in NODES:
            self._ports[node] = {kind: taken.pop() for kind in ("client", "route", "monitor")}
        self._children = {}

    def __enter__(self):
        # What the servers announce to each other. One that learnt a peer's real port would go round the relay.
        self._nowhere = socket.socket()
        try:
            self._nowhere.bind((self._network.address(HUB), 0))
            for node in NODES:
                self.start(node)
            if not wait_until(self.are_whole, START_SECONDS):
                raise TimeoutError(f"The NATS servers formed no cluster. See {self.folder}.")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self._children):
            self.kill(node)
        self._nowhere.close()

    def url(self, user, source=HUB):
        ways = (self._network.way(source, node, self._ports[node]["client"]) for node in NODES)
        return ",".join(f"nats://{user}:{self._password}@{way}" for way in ways)

    def start(self, node):
        network, ports, home = self._network, self._ports[node], self.folder / node
        home.mkdir(parents=True, exist_ok=True)
        shutil.copy(USERS, home)
        routes = [f"nats://{network.way(node, peer, self._ports[peer]['route'])}" for peer in NODES if peer != node]
        advertised = "{}:{}".format(*self._nowhere.getsockname())
        config = CONFIG.format(
            name=node, address=network.address(node), ports=ports, routes=json.dumps(routes), advertised=advertised
        )
        (home / "nats.conf").write_text(config)
        env = os.environ | dict.fromkeys(re.findall(r"NATS_\w+_PASSWORD", USERS.read_text()), self._password)
        command = [programs.nats_server(), "--config", "nats.conf"]
        with (home / "server.log").open("ab") as log, network.inside(node):
            self._children[node] = Child(command, cwd=home, env=env, stdout=log, stderr=log)

    def kill(self, node):
        self._children.pop(node).kill()

    def _monitor(self, node, path):
        url = f"http://{self._network.address(node)}:{self._ports[node]['monitor']}/{path}"
        return httpx.get(url, timeout=10, trust_env=False, verify=False)

    def are_whole(self):
        """Whether everything has a leader and a current copy on each server. A healthy server may yet lack its copy."""
        try:
            return all(self._monitor(node, "healthz").is_success for node in NODES) and all(
                [peer["current"] for peer in group.get("replicas", ())] == [True] * (len(NODES) - 1)
                for group in self.groups().values()
            )
        except httpx.TransportError:
            return False

    def groups(self):
        """Each stream's and consumer's servers, by its name, as its leader sees them."""
        found = {}
        for node in self._children:
            for account in self._monitor(node, "jsz?consumers=true").json().get("account_details") or ():
                for stream in account.get("stream_detail", ()):
                    for each in (stream, *stream.get("consumer_detail", ())):
                        if (group := each.get("cluster", {})).get("leader") == node:
                            found[each["name"]] = group
                        found.setdefault(each["name"], {})
        return found

    def leader(self, stream):
        return self.groups()[stream]["leader"]
