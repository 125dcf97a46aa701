"""What the runtime and a tool's code say to each other, besides arguments and a result."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, cast

from typing_extensions import TypeVar

from threadline.memory.reach import MemoryAccess, ReachesMemory
from threadline.state import WorkingCopy

S = TypeVar("S", default=Any)


class _OnDemand:
    """A field that is given a value, or a `WorkingCopy` to load one from when it is first read."""

    def __get__(self, context: object, kind: type) -> Any:
        given = None if context is None else vars(context)["state"]
        return given.value if isinstance(given, WorkingCopy) else given

    def __set__(self, context: object, given: object) -> None:
        vars(context)["state"] = given


@dataclass(frozen=True)
class ToolContext(ReachesMemory, Generic[S]):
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
    _: KW_ONLY
    state: S = cast(S, _OnDemand())  # noqa: RUF009 (a descriptor)
    """The thread's. Change it in place: the change is committed with the result, unless the tool raises."""
    resources: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The tool's and its toolbox's, by name."""
    memory_access: MemoryAccess | None = field(default=None, repr=False, compare=False)
    """The runtime's own. Use `memory`."""


class NotDone(Exception):
    """Raised by a `reconcile` function that is sure the call had no effect, so that it may be made again."""
