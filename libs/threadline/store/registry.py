"""The names of agents. They outlast their workers, so that work for an agent that is down can wait."""

import msgspec

from threadline.bus import Bus
from threadline.core.values import Record, encode
from threadline.store.reading import scan
from threadline.store.subjects import Subjects

MAX_NAMES_SHOWN = 50


class AgentInfo(Record, frozen=True, forbid_unknown_fields=False):
    name: str
    description: str = ""


class Registry:
    def __init__(self, bus: Bus, subjects: Subjects) -> None:
        self._bus = bus
        self._subjects = subjects
        self._known: set[str] = set()

    async def register(self, agent: AgentInfo) -> None:
        subject, data = self._subjects.agent(agent.name), encode(agent)
        # Writing only a change lets a worker start while the store is full.
        stored = await self._bus.last(self._subjects.REGISTRY, subject)
        if stored is None or stored.data != data:
            await self._bus.append(subject, data)
        self._known.add(agent.name)

    def has_seen(self, name: str) -> bool:
        """Whether `knows` would say yes without asking the bus."""
        return name in self._known

    async def knows(self, name: str) -> bool:
        if name not in self._known and await self._bus.last(self._subjects.REGISTRY, self._subjects.agent(name)):
            self._known.add(name)
        return name in self._known

    async def agents(self) -> list[AgentInfo]:
        stored = scan(self._bus, self._subjects.REGISTRY, self._subjects.every_agent, 0)
        latest = {message.subject: msgspec.json.decode(message.data, type=AgentInfo) async for message in stored}
        return sorted(latest.values(), key=lambda agent: agent.name)

    async def explain_unknown(self, name: str) -> str:
        names = [agent.name for agent in await self.agents()]
        more = f" and {len(names) - MAX_NAMES_SHOWN} more" if len(names) > MAX_NAMES_SHOWN else ""
        known = f"The agents are: {', '.join(names[:MAX_NAMES_SHOWN])}{more}." if names else "None has registered yet."
        return f"There is no agent {name!r}. {known}"
