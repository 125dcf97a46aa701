"""One seed's story: real services on the in-memory bus, customers, a storm of faults, and then calm."""

import asyncio
import contextvars
import random
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial

import threadline_agent.service
import threadline_tools.service
from tests.simulation.app import App
from tests.simulation.customers import Customer
from tests.simulation.forest import Forest, Planter
from tests.simulation.machine import Process
from tests.simulation.network import FaultyLink, RecordingServer, Weather
from tests.simulation.tables import Tables
from threadline.bus.memory import MemoryBus
from threadline.client import Client
from threadline.errors import UnavailableError
from threadline.executor import Executor
from threadline.presence import announce
from threadline.store import Store
from threadline.store.subjects import Subjects
from threadline.tasks import Tasks, persist
from threadline_projector.projection import Projection

STORM_SECONDS = 40
CALM_SECONDS = 900
"""Long enough for everything that can finish to finish."""

TREES_EVERY = 5

SERVICES = ("agent", "agent", "llm", "llm", "tools", "tools", "projector")
SUBJECTS = Subjects("threadline")


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.only_agents_die = seed % 4 == 0
        self.tally = Counter()
        self.server = RecordingServer()
        self.tables = Tables()
        timeout = 60 if self.only_agents_die else 1
        self.has_trees = seed % TREES_EVERY == TREES_EVERY - 1
        self.evictions = chance.choice([0, 0.3, 1]) if self.has_trees else 0
        """The chance that a worker forgets a suspended workflow."""
        kind = Forest if self.has_trees else App
        self.app = kind(chance, lambda: len(self.server.history.get(SUBJECTS.LOG, ())), timeout, is_plain=seed % 3 == 0)
        self.customers = []
        self.errors = []
        self._weather = Weather()
        self._is_stormy = False
        self._slots = chance.choice([1, 2, 64])
        self._lives = []

    async def play(self):
        chance = self.chance
        for name in SERVICES[chance.randint(0, 1) :]:
            self._launch(name)
        await asyncio.sleep(1)
        clients = [Client(await self._connect(Process("client"))) for _ in range(2)]
        self._begin_storm()
        visits = []
        kind, most_threads, most_runs = (Planter, 2, 1) if self.has_trees else (Customer, 3, 4)
        for thread in range(chance.randint(1, most_threads)):
            for run in range(chance.randint(1, most_runs)):
                client = chance.choice(clients)
                self.customers.append(customer := kind(chance, client, f"t{thread}", f"r{run}", self.app.is_plain))
                visits.append(client.store.bus.process.start(customer.visit()))
        await asyncio.wait(visits, timeout=STORM_SECONDS)
        self._end_storm()
        done, _ = await asyncio.wait(visits, timeout=CALM_SECONDS)
        self.errors += [visit.exception() for visit in visits if visit in done and visit.exception()]
        await self._settle()

    async def _settle(self):
        """Wait until nothing is written any more: executors may still hold results, and leases may be running out."""
        for _ in range(20):
            written = sum(map(len, self.server.history.values()))
            await asyncio.sleep(8)
            is_projected = len(self.tables.commits) == len(self.server.history.get(SUBJECTS.LOG, ()))
            is_quiet = written == sum(map(len, self.server.history.values()))
            if is_quiet and is_projected and not self.server.stream(SUBJECTS.INBOX).messages:
                return

    async def end(self):
        self._lives, lives = None, self._lives
        for life in lives:
            life.process.kill()
        while any(life.process.tasks for life in lives):
            await asyncio.sleep(0.01)

    async def _connect(self, process):
        link = FaultyLink(process, self.chance, self._weather, self.tally)
        bus = MemoryBus(self.server, link)
        bus.process, bus.stop = process, asyncio.Event()
        self._lives.append(bus)
        await process.start(bus._open_mail())
        return Store(bus)

    def _launch(self, name):
        if self._lives is not None:
            process = Process(name)
            process.trap = partial(self._trap, process)
            process.fuse = None
            process.start(self._live(process))

    async def _live(self, process):
        store = await self._connect(process)
        try:
            await store.declare()
            async with getattr(self, f"_{process.name}")(store) as serves:
                await announce(store, process.name, serves)
                await store.bus.stop.wait()
        except UnavailableError:
            pass  # It could not start, and exits.
        except Exception as error:
            self.errors.append(error)
        self._kill(process)

    def _agent(self, store):
        return threadline_agent.service.serve(store, self.app.agents, slots=self._slots)

    def _tools(self, store):
        return threadline_tools.service.serve(store, self.app.agents)

    @asynccontextmanager
    async def _llm(self, store):
        executor = Executor(store, 64)
        await executor.serve(store.subjects.model_calls, self.app.model)
        yield []
        await executor.stop(30)

    @asynccontextmanager
    async def _projector(self, store):
        tasks = Tasks()
        tasks.spawn(persist(Projection(store, self.tables).follow))
        yield []
        await tasks.cancel()

    def _begin_storm(self):
        chance = self.chance
        self._is_stormy = True
        if not self.only_agents_die:
            self._weather.drops = chance.choice([0, 0.005, 0.03])
            self._weather.delays = chance.choice([0, 0.003, 0.02])
            self._weather.stale_reads = chance.choice([0, 0.3])
        for _ in range(chance.randint(2, 14)):
            self._later(chance.choice([0, 2, 15, STORM_SECONDS]) * chance.random(), self._strike)

    def _end_storm(self):
        self._is_stormy = self.server.is_full = False
        self._weather.drops = self._weather.delays = self._weather.stale_reads = 0

    def _later(self, seconds, action, *args):
        asyncio.get_running_loop().call_later(seconds, action, *args, context=contextvars.Context())

    def _strike(self):
        if not self._is_stormy:
            return
        chance = self.chance
        alive = [bus for bus in self._lives if not bus.process.is_dead]
        services = [bus for bus in alive if bus.process.name != "client"]
        faults = ["crash"] * 4 + ["pause"] * 4 + ["drain", "partition", "outage", "redelivery", "full store"]
        fault = "crash" if self.only_agents_die else chance.choice(faults)
        if self.only_agents_die:
            services = [bus for bus in services if bus.process.name == "agent"]
        if not services:
            return
        victim, now = chance.choice(services), asyncio.get_running_loop().time()
        if fault in ("crash", "pause"):
            # A count of awaits, unlike a time, lands in the middle of whatever the process is doing.
            victim.process.fuse = [chance.randint(0, chance.choice([10, 60, 200])), fault]
            return
        self.tally[fault] += 1
        match fault:
            case "drain":
                victim.stop.set()
            case "partition" | "outage":
                until = now + chance.uniform(0.1, 12)
                for bus in alive if fault == "outage" else [victim]:
                    bus.link.cut_until = until
            case "redelivery":
                for consumer in self.server.consumers.values():
                    for stored in list(consumer.stream.messages):
                        consumer.postpone(stored.sequence, 0)
            case "full store":
                self.server.is_full = True
                self._later(chance.uniform(0.1, 12), setattr, self.server, "is_full", False)

    def _trap(self, process):
        if process.fuse is None or not self._is_stormy:
            return
        process.fuse[0] -= 1
        if process.fuse[0] < 0:
            (_, fault), process.fuse = process.fuse, None
            self.tally[fault] += 1
            if fault == "crash":
                self._kill(process)
            else:
                process.pause(self.chance.choice([0.5, 4, 7, 14, 45]))

    def _kill(self, process):
        if process.is_dead:
            return
        process.kill()
        for bus in self._lives or ():
            if bus.process is process:
                bus.link.carry(bus.hang_up, lossy=False, outbound=True)
        self._later(self.chance.choice([0.1, 0.1, 2, 8, 35]), self._launch, process.name)
