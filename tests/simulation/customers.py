"""People, through the real client: they start runs, repeat themselves, answer, contradict, pause and cancel."""

import asyncio
from contextlib import suppress
from functools import partial

from tests.simulation.app import AGENT, TOOLS
from threadline.client.requests import make_start
from threadline.core.thread import Address
from threadline.errors import ConflictError, UnavailableError
from threadline.tasks import persist

ANSWERS = {
    "approval": [{"approve": True}, {"approve": True}, {"approve": False}],
    "unknown_outcome": [{"resolve": "retry"}, {"resolve": "fail"}, {"resolve": "result", "result": "supplied"}],
    "parked": [{"resolve": "retry"}],
    "code_changed": [{"resolve": "fail"}],
    "question": [{"text": "supplied"}, {"approve": False}],
    "budget": [{"approve": True}, {"tokens": 700}, {"approve": False}],
}
STATUS_ORDER = {"queued": 0, "running": 1, "waiting": 1, "completed": 2, "failed": 2, "cancelled": 2}


class Customer:
    def __init__(self, chance, client, thread, run, is_plain):
        self.thread, self.run = thread, run
        self.told = []
        """Every `Run` that the client gave, in order."""
        self._chance = chance
        self._client = client
        self._is_plain = is_plain

    async def visit(self):
        chance, client = self._chance, self._client
        tools = TOOLS if self._is_plain else (*TOOLS, "ask_human")
        plan = [chance.choices(tools, k=chance.choice([1, 1, 2, 3])) for _ in range(chance.randint(0, 3))]
        await asyncio.sleep(chance.choice([0, 0, 1, 15]) * chance.random())
        naming = {"thread": self.thread, "id": self.run, "metadata": {"plan": plan}}
        if not self._is_plain:
            naming |= chance.choice([{}] * 8 + [{"on_busy": "interrupt"}, {"on_busy": "reject"}, {"timeout": 9}])
        tool, is_direct = chance.choice(TOOLS), chance.random() < 0.15
        text = "Help me. " * chance.choice([1, 30])
        start = partial(client.call_tool, AGENT, tool) if is_direct else partial(client.run, AGENT, text)
        for _ in range(chance.choice([1, 1, 2])):
            await self._ask(partial(start, wait=0, **naming))
        if chance.random() < 0.15:
            await self._misspeak()
        if chance.random() < 0.15:
            await asyncio.sleep(chance.choice([0.01, 1, 8]) * chance.random())
            await self._ask(lambda: client.cancel(self.thread, self.run))
        if not self._is_plain and chance.random() < 0.25:
            await asyncio.sleep(chance.choice([0.01, 1, 8]) * chance.random())
            with suppress(ConflictError):  # It has joined another run.
                await self._ask(lambda: client.pause(self.thread, self.run))
        await self._see_it_through()
        if chance.random() < 0.2 and not is_direct:
            # The client would not send what it can see in the log. A plain bus client does.
            again = make_start(text, naming, self.run)
            await persist(lambda: client.store.inbox.send(Address("default", self.thread), AGENT, again))

    async def _see_it_through(self):
        while not (run := await self._ask(lambda: self._client.get(self.thread, self.run, wait=60))).has_ended:
            await asyncio.sleep(self._chance.choice([0.01, 3]) * self._chance.random())
            for item in run.waiting:
                await self._see_to(item)

    async def _see_to(self, item):
        chance = self._chance
        if item.kind == "paused":
            await persist(lambda: self._client.resume(self.thread, item.run))
        elif item.expires is not None and int(item.id, 16) % 3 == 0:
            await asyncio.sleep(5)  # Nobody ever answers this one, so only its timer can move the run.
        else:
            answers = chance.choices(ANSWERS[item.kind], k=chance.choice([1, 1, 2]))
            await asyncio.gather(*(self._answer(item.id, answer) for answer in answers))

    async def _answer(self, id, answer):
        with suppress(ConflictError):
            await persist(lambda: self._client.answer(self.thread, id, **answer))

    async def _misspeak(self):
        store = self._client.store
        agent, data = self._chance.choice([(AGENT, b"nonsense"), ("other", b'{"type": "cancel", "run": "none"}')])
        if agent == AGENT or (await self._ask(lambda: self._client.get(self.thread, self.run))).status != "queued":
            with suppress(UnavailableError):
                await store.bus.append(store.subjects.inbox(Address("default", self.thread), agent, "command"), data)

    async def _ask(self, request):
        self.told.append(run := await persist(request))
        return run
