"""The conversation as a model is shown it. A request is never stored, so this is how one is made again."""

from collections.abc import Iterable

from msgspec.structs import replace

from threadline.core.messages import Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult
from threadline.core.run_state import RunState, result_of
from threadline.core.steps import CallModel, Generate, Summarise
from threadline.core.thread import Thread
from threadline.core.values import encode

MEDIA_BYTES = 6000
"""What an image or a document counts for, unless it is text. Its own size says little about its tokens."""

_PENDING = (Text("This call has no result yet. It is waiting for a person, and will go on by itself."),)


def request(thread: Thread, call: CallModel | Summarise | Generate) -> tuple[Prompt, list[Message]]:
    if isinstance(call, Generate):
        return call.prompt, list(call.messages)
    if isinstance(call, Summarise):
        return call.prompt, transcript(visible(thread, call.since, call.until), call.clip)
    assert thread.prompt is not None
    return thread.prompt, clipped(visible(thread, call.since), call.clip)


def first_unsummarised(thread: Thread, since: int) -> int:
    return thread.summary.until if thread.summary is not None and thread.summary.since == since else since


def summarised(thread: Thread, since: int) -> list[Message]:
    """What stands for the messages before `first_unsummarised`."""
    if (summary := thread.summary) is None or summary.since != since:
        return []
    if summary.spared is None:
        return [summary.message]
    reply, following = thread.messages[summary.spared : summary.spared + 2]
    return [summary.message, reply, following] if following.role == "tool" else [summary.message, reply]


def visible(thread: Thread, since: int, until: int | None = None) -> list[Message]:
    start, opening = first_unsummarised(thread, since), summarised(thread, since)
    messages = opening + thread.messages[start:until]
    if until is None and len(thread.queue) > 1:
        for run in thread.started[1:]:
            if run.progress.calls:
                messages.insert(len(opening) + max(run.progress.replied_at + 1 - start, 0), _results_so_far(run))
    return messages


def _results_so_far(run: RunState) -> Message:
    results = (
        result_of(call, run.steps.get(f"{run.turn}.{index}")) or ToolResult(call.id, call.name, _PENDING)
        for index, call in enumerate(run.progress.calls, 1)
    )
    return Message("tool", tuple(results))


def clipped(messages: list[Message], clip: int | None) -> list[Message]:
    if clip is None:
        return messages
    return [replace(m, parts=tuple(_clip(part, clip) for part in m.parts)) if m.role == "tool" else m for m in messages]


def _clip(part: Part, clip: int) -> Part:
    """A result's texts are cut as one, since it may have thousands."""
    if not isinstance(part, ToolResult):
        return part
    text = "\n".join(each.text for each in part.parts if isinstance(each, Text))
    if len(text) <= clip:
        return part
    return replace(part, parts=(Text(shorten(text, clip)), *(each for each in part.parts if isinstance(each, Media))))


def shorten(text: str, limit: int) -> str:
    """Keeps both ends, since a log or a table often has its point at the bottom."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]}\n[{len(text) - limit} characters left out]\n{text[len(text) - tail :]}"


def transcript(messages: Iterable[Message], clip: int) -> list[Message]:
    """As one message of plain text, which a model reads instead of continuing it."""
    lines = (shorten(line, clip) for each in messages for part in each.parts if (line := _line(each.role, part)))
    return [Message("user", (Text("\n\n".join(lines)),))]


def _line(role: str, part: Part) -> str | None:
    match part:
        case Text():
            return f"{role}: {part.text}"
        case Media():
            return f"{role}: [{part.name or part.media_type}]"
        case ToolCall():
            return f"assistant calls {part.name}: {part.arguments}"
        case ToolResult():
            said = "\n".join(each.text if isinstance(each, Text) else f"[{each.media_type}]" for each in part.parts)
            return f"{part.name} {'fails' if part.is_error else 'returns'}: {said}"
    return None


def request_size(prompt: Prompt, messages: Iterable[Message]) -> int:
    return len(encode(prompt)) + size(messages)


def size(messages: Iterable[Message]) -> int:
    """In bytes, with some for the framing. No token is shorter than a byte."""
    return sum(8 + sum(map(_size, message.parts)) for message in messages)


def _size(part: Part) -> int:
    if isinstance(part, ToolResult):
        return 16 + len(part.call) + sum(map(_size, part.parts))
    if isinstance(part, ToolCall):
        return 16 + len(encode((part.id, part.name, part.arguments)))
    if isinstance(part, Media):
        is_text = part.media_type.lower().startswith(("text/", "application/json"))
        return 64 + len(part.data) if is_text and part.data is not None else MEDIA_BYTES
    # Reasoning that was shown only in summary goes back whole, in its provider's cipher.
    hidden = len(encode(part.native)) if isinstance(part, Reasoning) and part.native else 0
    return max(len(part.text.encode()), hidden)
