"""What a Python tool is given besides its arguments."""

from collections.abc import Mapping
from typing import Any

from threadline.agents import Agent
from threadline.calls import Call
from threadline.core.steps import Reconcile
from threadline.memory.reach import MemoryAccess
from threadline.resources import Openers, Resources
from threadline.state import StateType, WorkingCopy
from threadline.store import Store
from threadline.tools import Tool, ToolContext
from threadline.tools.signature import Signature

_UNTYPED = StateType()


class Contexts:
    """For the tools of one toolbox, whose own resources are `shared`."""

    def __init__(self, store: Store, agents: Mapping[str, Agent], resources: Resources, shared: Openers) -> None:
        self._store = store
        self._agents = agents
        self._resources = resources
        self._shared = shared

    def knows(self, agent: str) -> bool:
        return agent in self._agents

    def make(self, call: Call, tool: Tool[..., Any], signature: Signature) -> tuple[ToolContext[Any], WorkingCopy]:
        agent = self._agents.get(call.agent)
        agents_type = agent.state_type if agent else None
        state = WorkingCopy(call.state, signature.state or agents_type or _UNTYPED, agents_type)
        context = ToolContext(
            call.idempotency_key,
            call.tenant,
            call.thread,
            call.run,
            call.request.of if isinstance(call.request, Reconcile) else call.step,
            call.attempt,
            call.agent,
            call.user,
            call.metadata,
            state=state,
            resources=self._resources.of({**self._shared, **tool.resources}),
            memory_access=MemoryAccess(self._store, agent.memory_options if agent else None),
        )
        return context, state
