"""Agents, toolboxes and providers. They outlast their services, so that work for one that is down can wait."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from threadline.bus import Bus
from threadline.core.values import Failure, Record, check_name, encode
from threadline.errors import InvalidError
from threadline.store.reading import scan
from threadline.store.subjects import Subjects

if TYPE_CHECKING:
    from threadline.store.runtime_agents import RuntimeAgent

MAX_NAMES_SHOWN = 50

DEPLOYED_SECONDS = 5.0
"""How long an agent that was seen to be deployed counts as not deleted, which spares each start a round trip."""

PUBLISH, LATER, CLOCK = BUILT_IN = ("threadline.publish", "threadline.later", "threadline.clock")
"""Workflows that every agent service has. They are not registered, so they can be sent work before one has started."""


class Info(Record, frozen=True, forbid_unknown_fields=False):
    name: str


class Node(Record, frozen=True, forbid_unknown_fields=False):
    kind: str
    """`start`, `end`, `self`, `agent`, `function`, or `stage` for what a pattern does itself."""
    name: str
    title: str = ""
    """What its graph calls it, which is its key in `Run.statuses`."""
    within: str = ""
    """The innermost pattern or wrapper around it, such as `retry`, unless that is the agent itself."""


class Edge(Record, frozen=True, forbid_unknown_fields=False):
    """Its ends are indexes of nodes."""

    source: int
    target: int
    kind: str = "then"
    """`then`, `calls` or `handoff`."""
    label: str = ""


class Structure(Record, frozen=True, forbid_unknown_fields=False):
    """What can be told of an agent without running it. Each agent that it calls is one node."""

    kind: str
    """`agent`, `workflow`, `composition`, or the name of a pattern."""
    nodes: tuple[Node, ...] = ()
    """Empty if there are too many."""
    edges: tuple[Edge, ...] = ()


class AgentInfo(Info, frozen=True):
    description: str = ""
    models: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    toolboxes: tuple[str, ...] = ()
    input_schema: dict[str, Any] = {}
    output_schema: dict[str, Any] = {}
    version: str = ""
    tags: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    structure: Structure | None = None
    checks_input: bool = False
    """Whether a plugin, such as a guardrail, may block or rewrite each input."""


class ToolInfo(Info, frozen=True):
    description: str = ""
    idempotent: bool = False
    approval: bool = False


class ToolboxInfo(Info, frozen=True):
    tools: tuple[ToolInfo, ...] = ()
    problem: str | None = None
    """Why it cannot be used now, if its service knows."""
    mcp: bool = False
    """Whether it is an MCP server."""


class ProviderInfo(Info, frozen=True):
    format: str = ""
    models: tuple[str, ...] = ()
    """Those that the config names. The provider may have more."""
    aliases: dict[str, str] = {}
    problem: str | None = None
    configured: bool = True
    """False for a built-in one that the config and the environment say nothing of."""


Registered = TypeVar("Registered", AgentInfo, ToolboxInfo, ProviderInfo)
_KINDS = {AgentInfo: "agent", ToolboxInfo: "toolbox", ProviderInfo: "provider"}


class Registry:
    """What is deployed from files is there for every tenant, and comes before a tenant's run-time agent of its name."""

    def __init__(
        self, bus: Bus, subjects: Subjects, runtime_agents: "Callable[[str], Awaitable[Mapping[str, RuntimeAgent]]]"
    ) -> None:
        self._bus = bus
        self._subjects = subjects
        self._runtime_agents = runtime_agents
        self._known: set[str] = set(BUILT_IN)
        self._known_to: set[tuple[str, str]] = set()
        self._seen_deployed: dict[str, float] = {}

    async def register(self, info: Registered) -> None:
        subject, data = self._subjects.registry(_KINDS[type(info)], info.name), encode(info)
        # Writing only a change lets a service start while the store is full.
        stored = await self._bus.last(self._subjects.REGISTRY, subject)
        if stored is None or stored.data != data:
            await self._bus.append(subject, data)
        if isinstance(info, AgentInfo):
            self._known.add(info.name)
            self._seen_deployed[info.name] = self._bus.now()

    async def withdraw(self, agent: str) -> bool:
        """Says whether it was deployed. `knows` still holds, so what is in its inbox stays there for its return."""
        self._seen_deployed.pop(agent, None)
        if found := await self._is_deployed(agent):
            await self._bus.append(self._subjects.registry("agent", agent), b"")
            self._seen_deployed.pop(agent, None)
        return found

    async def _is_deployed(self, agent: str) -> bool:
        now = self._bus.now()
        if agent not in self._seen_deployed or now - self._seen_deployed[agent] > DEPLOYED_SECONDS:
            stored = await self._bus.last(self._subjects.REGISTRY, self._subjects.registry("agent", agent))
            if stored is None or not stored.data:
                return False
            self._seen_deployed[agent] = now
        return True

    async def all(self, kind: type[Registered]) -> list[Registered]:
        """By name. An empty message withdraws a name, and so does one that cannot be read."""
        latest: dict[str, Registered] = {}
        async for stored in scan(self._bus, self._subjects.REGISTRY, self._subjects.registry(_KINDS[kind], None), 0):
            try:
                latest[stored.subject] = msgspec.json.decode(stored.data, type=kind)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                latest.pop(stored.subject, None)
        return sorted(latest.values(), key=lambda info: info.name)

    async def agents(self, tenant: str, *, stopped: bool = True) -> list[AgentInfo]:
        """All that the tenant has, by name. Without `stopped`, only those that take new runs."""
        made = {name: each for name, each in (await self._runtime_agents(tenant)).items() if not each.deleted}
        agents = {name: each.defined.info for name, each in made.items() if stopped or not each.stopped}
        agents |= {info.name: info for info in await self.all(AgentInfo)}
        return [agents[name] for name in sorted(agents)]

    def has_seen(self, name: str, tenant: str) -> bool:
        """Whether `knows` would say yes without asking the bus."""
        return name in self._known or (tenant, name) in self._known_to

    async def knows(self, name: str, tenant: str | None = None) -> bool:
        """With no `tenant`, whether it is built in, or has ever been deployed from files."""
        if name in self._known or (tenant, name) in self._known_to:
            return True
        if await self._bus.last(self._subjects.REGISTRY, self._subjects.registry("agent", name)):
            self._known.add(name)
            return True
        if tenant is not None and _is_name(tenant) and name in await self._runtime_agents(tenant):
            self._known_to.add((tenant, name))
            return True
        return False

    async def refusal(self, name: str, tenant: str) -> Failure | None:
        """Why the agent takes no new run, if it does not."""
        made = None
        if not await self.knows(name):
            made = (await self._runtime_agents(tenant)).get(name)
        elif name in BUILT_IN or await self._is_deployed(name):
            return None
        if made is None or made.deleted:
            return Failure("not_found", await self.explain_unknown(name, tenant))
        if made.stopped:
            advice = "Start it with `threadline agents start`."
            return Failure("agent_stopped", f"The agent {name!r} is stopped, and takes no new run. {advice}")
        return None

    async def explain_unknown(self, name: str, tenant: str) -> str:
        names = [agent.name for agent in await (self.agents(tenant) if _is_name(tenant) else self.all(AgentInfo))]
        more = f" and {len(names) - MAX_NAMES_SHOWN} more" if len(names) > MAX_NAMES_SHOWN else ""
        known = f"The agents are: {', '.join(names[:MAX_NAMES_SHOWN])}{more}." if names else "None has registered yet."
        return f"There is no agent {name!r}. {known}"


def _is_name(tenant: str) -> bool:
    """One that comes from a subject may be anything."""
    try:
        check_name("tenant", tenant)
    except InvalidError:
        return False
    return True
