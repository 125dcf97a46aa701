"""Finding agents, and making them at run time."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from threadline.boundaries import ANYTHING, Boundary
from threadline.client.directory import ListedAgent, list_agents
from threadline.client.runs import Runs
from threadline.core.values import check_name, encode
from threadline.discovery.capabilities import check_dotted
from threadline.errors import ConflictError, InvalidError, NotFoundError, TooLargeError, UnavailableError
from threadline.store.journals import Place
from threadline.store.runtime_agents import (
    AgentDefined,
    AgentStarted,
    AgentStopped,
    CheckAgent,
    Refused,
    RuntimeAgent,
)

MAX_RUNTIME_AGENTS = 1000
"""In one tenant."""

MAX_DEFINITION_BYTES = 128 * 1024
CHECK_SECONDS = 10.0


class Registering(Runs):
    async def agents(self, *, capability: str | None = None, tag: str | None = None) -> list[ListedAgent]:
        if capability is not None:
            check_dotted("capability", capability)
        return await list_agents(self.store, self.tenant, capability=capability, tag=tag)

    async def get_agent(self, name: str) -> ListedAgent:
        for agent in await list_agents(self.store, self.tenant, name=name):
            return agent
        raise NotFoundError(await self.store.registry.explain_unknown(name, self.tenant))

    async def find_pipeline(self, *, input: Any = Any, output: Any = Any, through: Sequence[str] = ()) -> list[str]:
        """Agents that lead from one type to another, each taking what the one before it gives.

        With `through`, there is one for each of those capabilities, in order. Else there are as few as possible.
        """
        from threadline.discovery.pipelines import find_pipeline  # It is slow to import.

        if isinstance(through, str):
            raise InvalidError("`through` must be a list of capabilities.")
        for capability in through:
            check_dotted("capability", capability)
        ends = Boundary(Boundary(input).schema), Boundary(Boundary(output).schema)
        agents = await self.store.registry.agents(self.tenant, stopped=False)
        return await asyncio.to_thread(find_pipeline, agents, *ends, through)

    async def set_agent(self, name: str, definition: Mapping[str, Any]) -> ListedAgent:
        """Create an agent from the keys that it would have in threadline.yaml, or replace one that was made so."""
        check_name("agent name", name)
        if not isinstance(definition, Mapping):
            raise InvalidError('A definition is an object, such as {"instruction": "Be brief."}.')
        request = CheckAgent(self.tenant, name, ANYTHING.dump("definition", dict(definition)))
        if len(encode(request.definition)) > MAX_DEFINITION_BYTES:
            raise TooLargeError(f"A definition may be up to {MAX_DEFINITION_BYTES} bytes of JSON.")

        # It is checked at each try, since what another writer has just changed may make a cycle with it.
        async def decide(entries: Mapping[str, RuntimeAgent], _: Place) -> AgentDefined | None:
            await self._require_no_file(name)
            if name not in entries and len(entries) >= MAX_RUNTIME_AGENTS:
                raise ConflictError(f"There are {MAX_RUNTIME_AGENTS} run-time agents, which is the limit.")
            defined = await self._checked(request)
            return None if name in entries and entries[name].defined == defined else defined

        await self.store.runtime_agents.change(self.tenant, decide)
        return await self.get_agent(name)

    async def stop_agent(self, name: str) -> ListedAgent:
        """It refuses new runs, and finishes those that it has accepted."""
        return await self._switch(AgentStopped(name))

    async def start_agent(self, name: str) -> ListedAgent:
        return await self._switch(AgentStarted(name))

    async def _switch(self, event: AgentStopped | AgentStarted) -> ListedAgent:
        check_name("agent name", event.name)
        await self._require_no_file(event.name)

        async def decide(entries: Mapping[str, RuntimeAgent], _: Place) -> AgentStopped | AgentStarted | None:
            if event.name not in entries:
                raise NotFoundError(await self.store.registry.explain_unknown(event.name, self.tenant))
            return None if entries[event.name].stopped == isinstance(event, AgentStopped) else event

        await self.store.runtime_agents.change(self.tenant, decide)
        return await self.get_agent(event.name)

    async def _require_no_file(self, name: str) -> None:
        if await self.store.registry.knows(name):
            raise ConflictError(f"The agent {name!r} is deployed from files, and can be changed only there.")

    async def _checked(self, request: CheckAgent) -> AgentDefined:
        reply = await self.store.bus.request(self.store.subjects.agent_checks, encode(request), CHECK_SECONDS)
        if reply is None:
            raise UnavailableError("No agent service answered, so the definition could not be checked. Start one.")
        verdict: AgentDefined | Refused = msgspec.json.decode(reply, type=AgentDefined | Refused)
        if isinstance(verdict, Refused):
            raise InvalidError(verdict.reason)
        return verdict
