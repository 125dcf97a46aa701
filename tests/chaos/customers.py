"""The workload: people who ask for refunds, over the bus or HTTP, and try again whenever they get no answer."""

import asyncio
from collections import Counter
from typing import NamedTuple

import aiohttp
import msgspec

from tests.chaos.shop import AGENT, refunds
from threadline import Run
from threadline.calls import Probe
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.errors import ConflictError, UnavailableError

RETRY_SECONDS = 0.2
WAIT_SECONDS = 10
OPEN_THREADS = 8


class Order(NamedTuple):
    id: str
    thread: str
    over_http: bool
    approve: bool | None
    """None if it needs no approval."""
    is_sent_twice: bool
    think: float
    seconds: float
    agent: str = AGENT
    tool: str = ""
    dawdles: bool = False
    """Whether its approval waits until the faults are over."""
    gate: str = ""

    @property
    def input(self):
        tool = self.tool or ("refund" if self.approve is None else "large_refund")
        gate = {"gate": self.gate} if self.gate else {}
        return refunds(self.id, tool=tool, think=self.think, seconds=self.seconds, **gate)


def draw_order(random, number):
    """A few threads are in use at a time, so that runs often queue behind each other."""
    return Order(
        id=f"order-{number}",
        thread=f"thread-{number // 4 + random.randrange(OPEN_THREADS)}",
        over_http=random.random() < 0.3,
        approve=random.choices([None, True, False], [15, 4, 1])[0],
        is_sent_twice=random.random() < 0.1,
        think=round(random.uniform(0, 0.2), 3),
        seconds=round(random.uniform(0, 0.6), 3),
    )


class HttpClient:
    """The gateways, in turn, with the methods and errors of the bus's client."""

    def __init__(self, session, urls):
        self._session = session
        self._urls = list(urls)

    async def run(self, agent, input, **fields):
        return await self._ask("POST", "/v1/runs", {"agent": agent, "input": input, **fields})

    async def get(self, thread, id, wait):
        return await self._ask("GET", f"/v1/threads/{thread}/runs/{id}?wait={wait}")

    async def answer(self, thread, waiting, **decision):
        return await self._ask("POST", f"/v1/threads/{thread}/answers/{waiting}", decision)

    async def _ask(self, method, path, body=None):
        self._urls.append(url := self._urls.pop(0))
        try:
            async with self._session.request(method, url + path, json=body) as reply:
                data = await reply.read()
        except aiohttp.ClientError as error:
            raise UnavailableError(str(error)) from None
        if reply.status != 200:
            raise {503: UnavailableError, 409: ConflictError}.get(reply.status, AssertionError)(data.decode())
        return msgspec.json.decode(data, type=Run)


class Customers:
    def __init__(self, shop, client, http, store):
        self.accepted = []
        """Orders, as the replies to their starts came."""
        self.told = {}
        """The ended run that each customer saw."""
        self.counts = Counter()
        self.is_calm = asyncio.Event()
        """Set once the faults are over and every process is back."""
        self.held_threads = set()
        """Those that have waited for that."""
        self._store = store
        self._shop = shop
        self._client = client
        self._http = http
        self._turns = {}

    async def serve(self, order):
        """See one order through to its end."""
        way = self._http if order.over_http else self._client
        # A thread's orders are sent one after another, which makes their order in the log something to check.
        async with self._turns.setdefault(order.thread, asyncio.Lock()):
            run = await self._start(way, order)
            self.accepted.append(order)
        if order.is_sent_twice:
            run = await self._start(self._client if order.over_http else self._http, order)
        while not run.has_ended:
            match run.waiting[0].kind if run.waiting else None:
                case "approval":
                    if order.dawdles:
                        await self._await_calm(order)
                    await self._insist(way.answer, order.thread, run.waiting[0].id, approve=order.approve)
                case "unknown_outcome":
                    await self._resolve(way, order, run.waiting[0].id)
                case "parked":
                    return
                case "code_changed":
                    await asyncio.sleep(RETRY_SECONDS)
            run = await self._insist(way.get, order.thread, order.id, wait=WAIT_SECONDS)
        self.told[order.id] = run

    async def _start(self, way, order):
        return await self._insist(way.run, order.agent, order.input, thread=order.thread, id=order.id, wait=0)

    async def _await_calm(self, order):
        self.held_threads.add(order.thread)
        await self.is_calm.wait()

    async def _resolve(self, way, order, waiting):
        """Do as an operator should: make sure that no executor can still act, and only then trust the ledger."""
        await self._await_calm(order)
        while await self._insist(self._is_held, order):
            await asyncio.sleep(RETRY_SECONDS)
        was_paid = order.id in self._shop.ledger()
        decision = {"resolve": "result", "result": f"Refunded {order.id}."} if was_paid else {"resolve": "retry"}
        try:
            await self._insist(way.answer, order.thread, waiting, **decision)
        except ConflictError:
            self.counts["unknown outcomes settled by a late result"] += 1
        else:
            self.counts[f"unknown outcomes {'found in the ledger' if was_paid else 'retried'}"] += 1

    async def _is_held(self, order):
        store, address = self._store, Address(self._client.tenant, order.thread)
        fold = await store.log.load(address, await store.log.head(address))
        holders = [
            store.subjects.holder(address.key(run, step), attempt)
            for run, step, attempt in fold.thread.unheard
            if run == order.id
        ]
        return any([await store.bus.request(holder, encode(Probe()), WAIT_SECONDS) for holder in holders])

    async def _insist(self, request, *arguments, **options):
        while True:
            try:
                return await request(*arguments, **options)
            except UnavailableError:
                self.counts["requests repeated"] += 1
                await asyncio.sleep(RETRY_SECONDS)
