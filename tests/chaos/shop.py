"""The app in app/ as real processes, with its scripted model and its ledger."""

import asyncio
import json
import shutil
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import threadline
from tests.support.provider import ScriptedProvider, calls
from threadline.core.thread import Address
from threadline.presence import replicas
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.supervisor import LocalStack

AGENT = "support"


def refunds(*orders, tool="refund", think=0, think_until="", **arguments):
    """A run's input. The model calls `tool` for each order in turn, and answers with the last result.

    Each of its replies takes `think` seconds, and waits for the gate `think_until`.
    """
    wanted = [[tool, {"order": order, **arguments}] for order in orders]
    return {"calls": wanted, "think": think, "gate": think_until}


class Shop:
    def __init__(self, folder, *, replicas=None, env=None, stack=LocalStack):
        self.folder = Path(shutil.copytree(Path(__file__).parent / "app", Path(folder) / "shop"))
        self.replicas = dict.fromkeys(SERVICES, 1) | (replicas or {})
        self.provider = ScriptedProvider(self._reply)
        self.output = []
        """Every line that the stack and its services have printed, as (source, line)."""
        env = {"SHOP_FOLDER": str(self.folder), **(env or {})}
        self.stack = stack(self.folder, replicas=self.replicas, env=env, log=self._print)

    def __enter__(self):
        with ExitStack() as exits:
            self._log = exits.enter_context((self.folder / "output.log").open("w", buffering=1))
            exits.enter_context(self.provider)
            (self.folder / "threadline.yaml").write_text(f"generic: {{base_url: '{self.provider.base_url}'}}")
            (self.folder / "ledger").touch()
            exits.enter_context(self.stack)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def connect(self):
        return threadline.connect(self.stack.nats_url, namespace=self.stack.namespace)

    def ledger(self):
        """How many rows each order has."""
        return Counter((self.folder / "ledger").read_text().splitlines())

    def open_gate(self, name):
        (self.folder / name).touch()

    def model_calls(self, order):
        """How often the model was called in the run that begins with this order."""
        return sum(read_plan(request)[0]["calls"][0][1]["order"] == order for request in self.provider.requests)

    async def is_whole(self, client):
        """Whether every replica answers. `wait_ready` is content with one of each."""
        return Counter(replica.name for replica in await replicas(client.store)) == Counter(self.replicas)

    def _print(self, source, line):
        self.output.append((source, line))
        self._log.write(f"{source:<9} | {line}\n")

    async def think(self, plan):
        await asyncio.sleep(plan["think"])
        while plan["gate"] and not (self.folder / plan["gate"]).exists():
            await asyncio.sleep(0.02)

    async def _reply(self, request):
        plan, results = read_plan(request)
        await self.think(plan)
        return calls(tuple(plan["calls"][len(results)])) if len(results) < len(plan["calls"]) else results[-1]


def read_plan(request):
    """The current run's input, and its tools' results so far."""
    messages = request["messages"]
    asked, *since = messages[max(index for index, message in enumerate(messages) if message["role"] == "user") :]
    # The input of a run that failed unanswered is joined to the next, a line above.
    plan = json.loads(asked["content"].splitlines()[-1])
    return plan, [message["content"] for message in since if message["role"] == "tool"]


async def commits(client, thread):
    return [commit async for commit, _ in client.store.log.read(Address(client.tenant, thread))]
