"""The worker: takes inbox messages for its agents, and gives each thread one owner in this process."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import structlog

from threadline.agents import Agent
from threadline.bus import Delivery, Packet
from threadline.client import Client
from threadline.config import CONFIG_FILE, Config
from threadline.config.document import Document
from threadline.core.loop.definition import Definition
from threadline.core.thread import Address
from threadline.core.values import Failure
from threadline.errors import SetupError, ThreadlineError
from threadline.logs import ABOUT
from threadline.replies import replying
from threadline.resources import Resources
from threadline.store import Store
from threadline.store.checkpoint_writes import CheckpointWrite, write_for_another
from threadline.store.log import FencedError
from threadline.store.registry import BUILT_IN, AgentInfo
from threadline.store.subjects import NOBODY, PADDING, route_of
from threadline.tasks import Tasks, persist
from threadline.telemetry.instruments import instruments
from threadline.threads import MAX_THREADS, Threads
from threadline_agent.built_in import WORKFLOWS, declare_schedules
from threadline_agent.consumers import Consumers, Finder
from threadline_agent.definitions import define
from threadline_agent.overtaking import Unlent
from threadline_agent.owner import Owner
from threadline_agent.requirements import await_requirements
from threadline_agent.runtime_agents import RuntimeAgents
from threadline_agent.strays import RETRY_SECONDS, Strays
from threadline_agent.team import Team, describe

log = structlog.get_logger()

KEEPS_PER_LEASE = 4
START_SECONDS = 30.0


@asynccontextmanager
async def serve(
    store: Store,
    agents: Mapping[str, Agent],
    config: Config | None = None,
    *,
    slots: int = 2048,
    lease: float = 5.0,
    drain: float = 30.0,
    patience: float = START_SECONDS,
) -> AsyncIterator[list[str]]:
    """Drive up to `slots` threads of each agent at once. On leaving, hand them to other workers.

    Run-time agents are checked against `config`. Required capabilities are awaited for `patience` seconds.
    """
    if taken := agents.keys() & BUILT_IN:
        raise SetupError(f"The name {min(taken)!r} is Threadline's own. Rename the agent.")
    threads, resources, worker = Threads(MAX_THREADS), Resources(), Worker(store, lease)
    definer = partial(define, store=store, threads=threads, resources=resources)
    team = Team(agents, others := dict[str, AgentInfo]())
    for agent in agents.values():
        team.handoffs(agent)  # An app that cannot be served is not to register.
    # Its own come first, so that two apps may each require the other.
    for agent in agents.values():
        await persist(partial(store.registry.register, describe(agent)), START_SECONDS)
    await await_requirements(store, agents.values(), patience)
    if any(isinstance(each, str) for agent in agents.values() for each in agent.agents):
        others |= {info.name: info for info in await persist(partial(store.registry.all, AgentInfo), START_SECONDS)}
    team.definitions.update({agent.name: definer(agent, team) for agent in (*agents.values(), *WORKFLOWS)})
    consumers = Consumers(store, worker, lease, slots)
    runtime_agents = RuntimeAgents(store, config or Config(Path(), Document(Path(CONFIG_FILE), "")), consumers, definer)
    arrivals = await store.bus.subscribe(store.subjects.every_arrival, worker.on_arrival)
    worker.tasks.spawn(worker.keep_leases())
    if instruments.meters:
        from threadline.telemetry.meters import inbox_gauges

        instruments.meters.export(*inbox_gauges(store))
        instruments.show_slots(slots, lambda: dict.fromkeys(agents, 0) | worker.threads_by_agent())
    try:
        for agent in agents.values():
            await resources.open(f"agent {agent.name!r}", agent.resources)
            for plugin in agent.all_plugins:
                await resources.open(f"plugin {plugin.label}", plugin.resources)
        for name, definition in team.definitions.items():
            add = partial(consumers.add, name, partial(_in_any_tenant, definition), is_announced=name in agents)
            await persist(add, START_SECONDS)
        await persist(partial(declare_schedules, Client(store), agents), START_SECONDS)
        await runtime_agents.start(START_SECONDS)
        write = partial(write_for_another, store)
        async with replying(store.bus, store.subjects.checkpoint_writes, CheckpointWrite, write, drain):
            yield list(agents)
    finally:
        await runtime_agents.stop()
        await consumers.close()
        await arrivals.unsubscribe()
        await worker.leave(drain)
        threads.close()
        await resources.close()


async def _in_any_tenant(definition: Definition, tenant: str) -> Definition:
    return definition


class Worker:
    def __init__(self, store: Store, lease: float) -> None:
        self.tasks = Tasks()
        self._store = store
        self._lease = lease
        self._owners: dict[tuple[Address, str], Owner] = {}
        self._strays = Strays(store, self.tasks)
        self._probation = asyncio.Lock()
        self._is_leaving = False

    async def handle(self, find: Finder, delivery: Delivery) -> None:
        """Holds a slot until the message is acknowledged, given back or dropped."""
        route = route_of(delivery.message.subject)
        ABOUT.set((route.address.tenant, route.address.thread, None))
        try:
            if not await self._strays.is_well_addressed(route, delivery):
                return None
            agent = await find(route.address.tenant)
            if agent is None:
                await delivery.give_back(RETRY_SECONDS)
                return None
            if isinstance(agent, Failure):
                await self._strays.turn_away(route.address, delivery, agent)
                return None
            key = (route.address, agent.name)
            while owner := self._owners.get(key):
                if isinstance(delivery, Unlent):
                    return owner.expect(delivery.message.sequence)
                if await owner.absorb(delivery):
                    return None
            if self._is_leaving:
                await delivery.give_back(0)
                return None
            owner = Owner(self._store, agent, route.address, delivery, self._strays, self.tasks, self._probation)
            self._owners[key] = owner
            try:
                await owner.run()
            finally:
                del self._owners[key]
        except FencedError:
            if not await self._strays.clear_if_erased(route):
                log.info("another worker has the thread", thread=route.address.thread)
        except ThreadlineError as error:
            if not await self._strays.clear_if_erased(route):
                # The message comes back when its lease ends, perhaps to a worker that can do better.
                log.error("cannot drive the thread", thread=route.address.thread, reason=str(error))

    def threads_by_agent(self) -> dict[str, int]:
        return Counter(agent for _, agent in list(self._owners))

    def threads_by_tenant(self, agent: str) -> Counter[str]:
        return Counter(address.tenant for address, name in self._owners if name == agent)

    async def on_arrival(self, packet: Packet) -> None:
        route = route_of(packet.subject)
        if route.kind == PADDING and route.agent == NOBODY:
            return
        if route.is_misspelt or not self._store.registry.has_seen(route.agent, route.address.tenant):
            self._strays.inspect(route, packet.sequence)
        elif owner := self._owners.get((route.address, route.agent)):
            owner.expect(packet.sequence)

    async def keep_leases(self) -> None:
        while True:
            await asyncio.sleep(self._lease / KEEPS_PER_LEASE)
            if self._store.bus.is_connected:
                for owner in list(self._owners.values()):
                    await owner.keep_lease()

    async def leave(self, drain: float) -> None:
        self._is_leaving = True
        for owner in self._owners.values():
            owner.leave()
        deadline = asyncio.get_running_loop().time() + drain
        while self._owners and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.02)
        await self.tasks.cancel()
