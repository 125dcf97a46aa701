"""People, through the real client: they start runs, repeat themselves, answer, contradict each other and cancel."""

import asyncio
from contextlib import suppress

from tests.simulation.app import AGENT, TOOLS
from threadline.core.commands import Start
from threadline.core.thread import Address
from threadline.errors import ConflictError, UnavailableError
from threadline.tasks import persist

ANSWERS = {
    "approval": [{"approve": True}, {"approve": True}, {"approve": False}],
    "unknown_outcome": [{"resolve": "retry"}, {"resolve": "fail"}, {"resolve": "result", "result": "supplied"}],
    "parked": [{"resolve": "retry"}],
}
STATUS_ORDER = {"queued": 0, "running": 1, "waiting": 1, "completed": 2, "failed": 2, "cancelled": 2}


class Customer:
    def __init__(self, chance, client, thread, run):
        self.thread, self.run = thread, run
        self.told = []
        """Every `Run` that the client gave, in order."""
        self._chance = chance
        self._client = client

    async def visit(self):
        chance, client = self._chance, self._client
        plan = [chance.choices(TOOLS, k=chance.choice([1, 1, 2, 3])) for _ in range(chance.randint(0, 3))]
        await asyncio.sleep(chance.choice([0, 0, 1, 15]) * chance.random())
        naming, tool = {"thread": self.thread, "id": self.run, "wait": 0}, chance.choice(TOOLS)
        is_direct = chance.random() < 0.15
        for _ in range(chance.choice([1, 1, 2])):
            await self._ask(
                lambda: client.call_tool(AGENT, tool, **naming) if is_direct else client.run(AGENT, plan, **naming)
            )
        if chance.random() < 0.15:
            await self._misspeak()
        if chance.random() < 0.15:
            await asyncio.sleep(chance.choice([0.01, 1, 8]) * chance.random())
            await self._ask(lambda: client.cancel(self.thread, self.run))
        while not (run := await self._ask(lambda: client.get(self.thread, self.run, wait=60))).has_ended:
            await asyncio.sleep(chance.choice([0.01, 3]) * chance.random())
            for item in run.waiting:
                answers = chance.choices(ANSWERS[item.kind], k=chance.choice([1, 1, 2]))
                await asyncio.gather(*(self._answer(item.id, answer) for answer in answers))
        if chance.random() < 0.2 and not is_direct:
            # The client would not send what it can see in the log. A plain bus client does.
            await persist(
                lambda: client.store.inbox.send(Address("default", self.thread), AGENT, Start(plan, self.run))
            )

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
