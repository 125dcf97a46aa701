"""What the runtime and a tool's code say to each other, besides arguments and a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from threadline.memory.reach import MemoryAccess, ReachesMemory


@dataclass(frozen=True, slots=True)
class ToolContext(ReachesMemory):
    """Given to the parameter that is annotated with it. The model neither sees nor sets it."""

    idempotency_key: str
    """The same on every attempt at one call, and in its `reconcile`. Pass it to the system that the tool changes."""
    tenant: str
    thread: str
    run: str
    step: str
    attempt: int
    agent: str
    user: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    memory_access: MemoryAccess | None = field(default=None, repr=False, compare=False, kw_only=True)
    """The runtime's own. Use `memory`."""


class NotDone(Exception):
    """Raised by a `reconcile` function that is sure the call had no effect, so that it may be made again."""
