"""`ctx.memory`: each read and write is a recorded step."""

import functools
import typing
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from threadline.memory.memories import Memories
from threadline.memory.options import ScopeKind
from threadline.tools import ToolContext
from threadline.workflows.functions import compute
from threadline.workflows.replay import Replay

P = ParamSpec("P")
T = TypeVar("T")


def _recorded(
    method: Callable[Concatenate[Memories, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["RecordedMemories", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: "RecordedMemories", /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work(scope: ScopeKind | None, given: Any, named: Any, context: ToolContext[Any]) -> Any:
            return await method(context.memory if scope is None else context.memory_of(scope), *given, **named)

        arguments = (self._scope, args, kwargs)
        name, reads = f"memory.{method.__name__}", not method.__name__.startswith(("remember", "forget"))
        stored = await compute(self._replay, work, arguments, name=name, harmless=True, read_only=reads)
        result: T = msgspec.convert(stored, typing.get_type_hints(method)["return"])
        return result

    return call


class RecordedMemories:
    """Has the methods of `Memories`. With no `scope`, it is the one that the workflow declares."""

    def __init__(self, replay: Replay, scope: ScopeKind | None) -> None:
        self._replay = replay
        self._scope = scope

    remember = _recorded(Memories.remember)
    remember_all = _recorded(Memories.remember_all)
    forget = _recorded(Memories.forget)
    recall = _recorded(Memories.recall)
    list = _recorded(Memories.list)
    query = _recorded(Memories.query)
    search = _recorded(Memories.search)
    search_conversations = _recorded(Memories.search_conversations)
