"""The memories that a run's tools and hooks can reach: those of its own thread, user and agent."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from threadline.errors import InvalidError, SetupError
from threadline.memory.options import SCOPE_KINDS, Memory, ScopeKind
from threadline.replaying import reach_out

if TYPE_CHECKING:
    from threadline.memory.memories import Memories
    from threadline.store import Store


@dataclass(slots=True)
class MemoryAccess:
    """What a service gives one context, on its event loop. `declared` is the agent's memory."""

    store: "Store"
    declared: Memory | None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    opened: "dict[ScopeKind, Memories]" = field(default_factory=dict)
    """Kept, since each counts its writes."""


class ReachesMemory:
    """The base of a context."""

    __slots__ = ()

    tenant: str
    thread: str
    agent: str
    user: str | None
    idempotency_key: str
    memory_access: MemoryAccess | None

    @property
    def memory(self) -> "Memories":
        """The scope that the agent declares, or the user's if it declares none."""
        return self.memory_of((self._access.declared or Memory()).scope)

    def memory_of(self, scope: ScopeKind) -> "Memories":
        """The memories of this run's thread, user or agent. A step that is done again does not repeat its writes."""
        from threadline.memory.memories import Memories  # Only declaring a tool should not load the store.

        access = self._access
        if scope not in SCOPE_KINDS:
            raise InvalidError(f"A memory's scope is 'thread', 'user' or 'agent', not {scope!r}.")
        if (owner := getattr(self, scope)) is None:
            raise InvalidError("This run has no user, so it has no user's memory. Start the run with a `user`.")
        memories = Memories(
            access.store, self.tenant, scope, owner, self.idempotency_key, thread=self.thread, loop=access.loop
        )
        return access.opened.setdefault(scope, memories)

    @property
    def _access(self) -> MemoryAccess:
        reach_out("memory")
        if self.memory_access is None:
            raise SetupError("This context was not made by a running service, so it has no memory.")
        return self.memory_access
