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
from threadline.discovery.removal import check_uncalled, clear_triggers
from threadline.errors import ConflictError, InvalidError, NotFoundError, TooLargeError, UnavailableError
from threadline.outputs import schema_of
from threadline.presence import agent_is_up
from threadline.store.journals import Place
from threadline.store.registry import BUILT_IN
from threadline.store.runtime_agents import (
    AgentDefined,
    AgentDeleted,
    AgentStarted,
    AgentStopped,
    CheckAgent,
    Refused,
    RuntimeAgent,
    living,
)
from threadline.store.subjects import DEFAULT_TENANT

MAX_RUNTIME_AGENTS = 1000
"""In one tenant."""
MAX_RUNTIME_NAMES = 4000
"""With those that were deleted, whose inboxes workers still read."""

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
        ends = Boundary(schema_of(input, "input")), Boundary(schema_of(output))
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
            agents = living(entries)
            if name not in agents and len(agents) >= MAX_RUNTIME_AGENTS:
                raise ConflictError(f"There are {MAX_RUNTIME_AGENTS} run-time agents, which is the limit. Delete one.")
            if name not in entries and len(entries) >= MAX_RUNTIME_NAMES:
                raise ConflictError(f"{MAX_RUNTIME_NAMES} names have been used, which is the limit. Use one again.")
            defined = await self._checked(request)
            return None if name in agents and agents[name].defined == defined else defined

        await self.store.runtime_agents.change(self.tenant, decide)
        return await self.get_agent(name)

    async def stop_agent(self, name: str) -> ListedAgent:
        """It refuses new runs, and finishes those that it has accepted."""
        return await self._switch(AgentStopped(name))

    async def start_agent(self, name: str) -> ListedAgent:
        return await self._switch(AgentStarted(name))

    async def delete_agent(self, name: str) -> bool:
        """With its schedules and subscriptions. Says whether there was one.

        A run-time agent finishes the runs that it has accepted. One from files must have no worker.
        """
        check_name("agent name", name)
        if name in BUILT_IN:
            raise ConflictError(f"{name} is Threadline's own, and cannot be deleted.")
        if is_from_files := await self.store.registry.knows(name):
            if self.tenant != DEFAULT_TENANT:
                raise ConflictError(f"Every tenant has the agent {name!r}. Only {DEFAULT_TENANT!r} can delete it.")
            if await agent_is_up(self.store, name):
                raise ConflictError(f"A worker serves the agent {name!r}. Remove it from its files, and deploy first.")
        found = False

        async def decide(entries: Mapping[str, RuntimeAgent], _: Place) -> AgentDeleted | None:
            nonlocal found
            await asyncio.to_thread(check_uncalled, name, agents := living(entries))
            found = name in agents
            return AgentDeleted(name) if found else None

        await self.store.runtime_agents.change(self.tenant, decide)
        was_deployed = is_from_files and await self.store.registry.withdraw(name)
        await clear_triggers(self.store, self.tenant, name)  # Even if it is gone, in case an earlier call was cut off.
        return found or was_deployed

    async def _switch(self, event: AgentStopped | AgentStarted) -> ListedAgent:
        check_name("agent name", event.name)
        await self._require_no_file(event.name)

        async def decide(entries: Mapping[str, RuntimeAgent], _: Place) -> AgentStopped | AgentStarted | None:
            if event.name not in living(entries):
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
