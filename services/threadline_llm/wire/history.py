"""Whatever a thread has been through, a conversation that a strict provider accepts.

Each repair depends only on what comes before it, so a growing thread keeps its prefix and the provider's cache of it.
"""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from threadline.core.messages import Media, Message, Part, Text, ToolCall, ToolResult
from threadline.core.values import digest

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BEGIN = Message("user", (Text("(The conversation begins.)"),))
_CONTINUE = Message("user", (Text("Continue."),))
_objects = msgspec.json.Decoder(dict[str, msgspec.Raw])


def is_by(message: Message, provider: str) -> bool:
    return message.model is not None and message.model.partition(".")[0] == provider


def is_json_object(text: str) -> bool:
    try:
        _objects.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def repaired(messages: Iterable[Message], provider: str, call_id: re.Pattern[str]) -> list[Message]:
    """No message is empty, no role speaks twice in a row, and every call is well formed and has its one result.

    The assistant speaks neither first nor last.
    """
    result: list[Message] = []
    taken: set[str] = set()
    awaited: list[tuple[str, ToolCall]] = []
    for message in messages:
        if awaited:
            result.append(_results(awaited, message.parts))
            awaited = []
        if message.role == "user":
            _add(result, message if _says_something(message) else Message("user", (Text("(empty message)"),)))
        elif message.role == "assistant":
            if calls := message.calls:
                # A provider takes back its own ids, whatever they look like, and some read meaning into them.
                is_own = is_by(message, provider)
                awaited = [(call.id, _well_formed(call, taken, None if is_own else call_id)) for call in calls]
                sent = [call for _, call in awaited]
                _add(result, message if is_own and sent == calls else _with_calls(message, sent, keep_order=is_own))
            elif _says_something(message):
                _add(result, message)
    if awaited:
        result.append(_results(awaited, ()))
    if not result or result[-1].role == "assistant":
        result.append(_CONTINUE if result else _BEGIN)
    return result


def with_unique_ids(message: Message, earlier: Iterable[Message], seed: str) -> Message:
    """Give a new id to each call whose own is empty or repeats one in the conversation."""
    if not message.calls:
        return message
    taken = {part.id for each in earlier for part in each.parts if isinstance(part, ToolCall)}
    parts = list(message.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            if not part.id or part.id in taken:
                part = parts[index] = replace(part, id=_new_id(seed, taken))
            taken.add(part.id)
    return replace(message, parts=tuple(parts))


def _new_id(seed: str, taken: set[str]) -> str:
    """Nine letters and digits, which suits every provider."""
    id = digest((seed, len(taken)))[:9]
    while id in taken:
        id = digest(id)[:9]
    return id


def _says_something(message: Message) -> bool:
    return any(isinstance(part, Media) or (isinstance(part, Text) and part.text.strip()) for part in message.parts)


def _add(messages: list[Message], message: Message) -> None:
    last = messages[-1].role if messages else None
    if message.role == "assistant" and last in (None, "assistant"):
        # Two replies are not joined, since what a provider needs back belongs to one message as it was written.
        messages.append(_CONTINUE if last else _BEGIN)
    elif message.role == last:
        message = replace(message, parts=(*messages.pop().parts, Text("\n\n"), *message.parts))
    messages.append(message)


def _with_calls(message: Message, calls: list[ToolCall], *, keep_order: bool) -> Message:
    """A provider wants its own reasoning back in its place between the calls. Another's calls go last."""
    if keep_order:
        remaining = iter(calls)
        parts = [next(remaining) if isinstance(part, ToolCall) else part for part in message.parts]
    else:
        parts = [*[part for part in message.parts if not isinstance(part, ToolCall)], *calls]
    return Message("assistant", tuple(parts), message.model)


def _well_formed(call: ToolCall, taken: set[str], call_id: re.Pattern[str] | None) -> ToolCall:
    if not call.id or call.id in taken or (call_id and not call_id.fullmatch(call.id)):
        call = replace(call, id=_new_id(call.id, taken))
    taken.add(call.id)
    if not _TOOL_NAME.fullmatch(call.name):
        call = replace(call, name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed")
    # The call's result already tells the model what was wrong with its arguments.
    return call if is_json_object(call.arguments) else replace(call, arguments="{}")


def _results(awaited: list[tuple[str, ToolCall]], parts: Iterable[Part]) -> Message:
    """`awaited` has each call as it is sent, beside the id that its stored result names."""
    unclaimed = [part for part in parts if isinstance(part, ToolResult)]
    results = []
    for stored_id, call in awaited:
        for index, result in enumerate(unclaimed):
            if result.call == stored_id:
                del unclaimed[index]
                results.append(result if call.id == stored_id else replace(result, call=call.id))
                break
        else:
            results.append(ToolResult(call.id, call.name, (Text("No result was recorded."),), is_error=True))
    return Message("tool", tuple(results))
