"""Serves the agents that tenants make at run time, by following their events."""

import asyncio
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
import structlog

from threadline.agents import Agent
from threadline.bus import Packet, Subscription
from threadline.client import Client
from threadline.config import Config
from threadline.config.runtime_agents import build_agent
from threadline.core.loop.definition import Definition
from threadline.core.values import Failure, as_json, encode
from threadline.errors import ThreadlineError, UnavailableError
from threadline.store import Store
from threadline.store.books import JOURNAL
from threadline.store.journals import Place
from threadline.store.reading import scan
from threadline.store.registry import AgentInfo
from threadline.store.runtime_agents import AgentDefined, CheckAgent, Refused
from threadline.store.subjects import address_of
from threadline.tasks import Tasks, persist
from threadline.workflows.context import WorkflowContext
from threadline.workflows.declaration import Workflow
from threadline_agent.built_in import declare_schedules
from threadline_agent.consumers import Consumers
from threadline_agent.team import Team
from threadline_agent.vetting import vet

log = structlog.get_logger()

AnyAgent = Agent[Any, Any]

LOOK_SECONDS = 5.0
"""How often the log is asked, in case the word of a change was lost."""

MAX_TENANTS_KEPT = 256
MAX_BUILT = 4096


class Staff(NamedTuple):
    """One tenant's, as of a place in its journal."""

    place: Place
    agents: dict[str, AnyAgent]
    definitions: dict[str, Definition]


class RuntimeAgents:
    def __init__(
        self, store: Store, config: Config, consumers: Consumers, define: Callable[[AnyAgent, Team], Definition]
    ) -> None:
        self._store = store
        self._config = config
        self._consumers = consumers
        self._define = define
        self._tasks = Tasks(shared=True)
        self._subscriptions: list[Subscription] = []
        self._has_news = asyncio.Event()
        self._read_through = 0
        self._staffs: dict[str, Staff] = {}

    async def start(self, patience: float) -> None:
        bus, subjects = self._store.bus, self._store.subjects
        changes = subjects.journal_feeds(self._store.runtime_agents.kind, JOURNAL)
        self._subscriptions.append(await bus.subscribe(changes, self._on_change))
        self._subscriptions.append(await bus.subscribe(subjects.agent_checks, self._on_check, "agent"))
        await persist(self._catch_up, patience)
        self._tasks.spawn(self._follow())

    async def stop(self) -> None:
        for subscription in self._subscriptions:
            await subscription.unsubscribe()
        await self._tasks.cancel()

    async def _on_change(self, packet: Packet) -> None:
        self._has_news.set()

    async def _on_check(self, packet: Packet) -> None:
        if packet.reply:
            self._tasks.spawn(self._check(packet))

    async def _check(self, packet: Packet) -> None:
        verdict: AgentDefined | Refused
        try:
            request = msgspec.json.decode(packet.data, type=CheckAgent)
            verdict = await vet(self._store, self._config, request, (await self._staff(request.tenant)).agents)
        except UnavailableError:
            return
        except (ThreadlineError, msgspec.DecodeError) as error:
            verdict = Refused(str(error))
        await self._store.bus.publish(packet.reply, encode(verdict))

    async def _follow(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._has_news.wait()
            self._has_news.clear()
            with suppress(UnavailableError):
                await self._catch_up()

    async def _catch_up(self) -> None:
        store, through, tenants = self._store, self._read_through, dict[str, None]()
        journals = store.subjects.journals(store.runtime_agents.kind, JOURNAL)
        async for stored in scan(store.bus, store.subjects.LOG, journals, through):
            tenants[address_of(stored.subject).tenant], through = None, stored.sequence
        for tenant in tenants:
            try:
                await self._serve(tenant)
            except UnavailableError:
                raise
            except ThreadlineError as error:
                log.error("cannot serve a tenant's run-time agents", tenant=tenant, reason=str(error))
        self._read_through = through

    async def _serve(self, tenant: str) -> None:
        agents = (await self._staff(tenant)).agents
        for name in agents:
            await self._consumers.add(name, partial(self._find, name))
        await declare_schedules(Client(self._store, tenant), agents)

    async def _find(self, name: str, tenant: str) -> Definition | Failure | None:
        registry = self._store.registry
        if await registry.knows(name):  # An app has since deployed an agent of this name, and files come first.
            await self._consumers.remove(name)
            return None
        if not await registry.knows(name, tenant):
            return Failure("not_found", await registry.explain_unknown(name, tenant))
        return (await self._staff(tenant)).definitions.get(name)

    async def _staff(self, tenant: str) -> Staff:
        """Never stale, so a run that is started after a change has that change."""
        entries, place = await self._store.runtime_agents.read(tenant)
        if (staff := self._staffs.get(tenant)) is not None and staff.place == place:
            return staff
        agents: dict[str, AnyAgent] = {}
        deployed = {info.name: info for info in await self._store.registry.all(AgentInfo)}
        team = Team(agents, deployed)
        for name in sorted(entries.keys() - deployed.keys()):
            with _left_to_others(tenant, name):
                agents[name] = as_agent(entries[name].defined)
                if entries[name].deleted:
                    agents[name] = dataclasses.replace(agents[name], schedules={})
        for name, agent in agents.items():
            with _left_to_others(tenant, name):
                team.definitions[name] = self._define(agent, team)
        staff = self._staffs[tenant] = Staff(place, agents, team.definitions)
        if len(self._staffs) > MAX_TENANTS_KEPT:
            del self._staffs[next(iter(self._staffs))]
        return staff


@contextmanager
def _left_to_others(tenant: str, name: str) -> Iterator[None]:
    """It was checked, but perhaps by a newer worker than this."""
    try:
        yield
    except ThreadlineError as error:
        log.error("cannot serve a run-time agent", tenant=tenant, agent=name, reason=str(error))


@lru_cache(maxsize=MAX_BUILT)
def _built(data: bytes) -> AnyAgent:
    defined = msgspec.json.decode(data, type=AgentDefined)
    agent = build_agent(defined.info.name, defined.definition)
    return dataclasses.replace(agent, model=defined.info.models or None)


def as_agent(defined: AgentDefined) -> AnyAgent:
    """A pattern's run records its definition and keeps to it, since a changed one would not fit its steps."""
    agent = _built(encode(defined))

    async def definition() -> Any:
        return as_json(defined)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        recorded = _built(encode(await ctx.step(definition, read_only=True)))
        assert isinstance(recorded, Workflow)
        return await recorded.function(ctx, input)

    return dataclasses.replace(agent, function=run) if isinstance(agent, Workflow) else agent
