"""Agents, toolboxes and providers. They outlast their services, so that work for one that is down can wait."""

from typing import Any, TypeVar

import msgspec

from threadline.bus import Bus
from threadline.core.values import Record, encode
from threadline.store.reading import scan
from threadline.store.subjects import Subjects

MAX_NAMES_SHOWN = 50


class Info(Record, frozen=True, forbid_unknown_fields=False):
    name: str


class AgentInfo(Info, frozen=True):
    description: str = ""
    models: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    toolboxes: tuple[str, ...] = ()
    input_schema: dict[str, Any] = {}
    output_schema: dict[str, Any] = {}


class ToolInfo(Info, frozen=True):
    description: str = ""
    idempotent: bool = False
    approval: bool = False


class ToolboxInfo(Info, frozen=True):
    tools: tuple[ToolInfo, ...] = ()
    problem: str | None = None
    """Why it cannot be used now, if its service knows."""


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
    def __init__(self, bus: Bus, subjects: Subjects) -> None:
        self._bus = bus
        self._subjects = subjects
        self._known: set[str] = set()

    async def register(self, info: Registered) -> None:
        subject, data = self._subjects.registry(_KINDS[type(info)], info.name), encode(info)
        # Writing only a change lets a service start while the store is full.
        stored = await self._bus.last(self._subjects.REGISTRY, subject)
        if stored is None or stored.data != data:
            await self._bus.append(subject, data)
        if isinstance(info, AgentInfo):
            self._known.add(info.name)

    async def all(self, kind: type[Registered]) -> list[Registered]:
        """By name. An empty message withdraws a name, and so does one that cannot be read."""
        latest: dict[str, Registered] = {}
        async for stored in scan(self._bus, self._subjects.REGISTRY, self._subjects.registry(_KINDS[kind], None), 0):
            try:
                latest[stored.subject] = msgspec.json.decode(stored.data, type=kind)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                latest.pop(stored.subject, None)
        return sorted(latest.values(), key=lambda info: info.name)

    def has_seen(self, name: str) -> bool:
        """Whether `knows` would say yes without asking the bus."""
        return name in self._known

    async def knows(self, name: str) -> bool:
        if name not in self._known and await self._bus.last(
            self._subjects.REGISTRY, self._subjects.registry("agent", name)
        ):
            self._known.add(name)
        return name in self._known

    async def explain_unknown(self, name: str) -> str:
        names = [agent.name for agent in await self.all(AgentInfo)]
        more = f" and {len(names) - MAX_NAMES_SHOWN} more" if len(names) > MAX_NAMES_SHOWN else ""
        known = f"The agents are: {', '.join(names[:MAX_NAMES_SHOWN])}{more}." if names else "None has registered yet."
        return f"There is no agent {name!r}. {known}"
