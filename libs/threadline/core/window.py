"""The conversation as a model is shown it. A request is never stored, so this is how one is made again."""

from collections.abc import Iterable

from msgspec.structs import replace

from threadline.core.messages import Media, Message, Part, Prompt, Text, ToolCall, ToolResult
from threadline.core.run_state import RunState
from threadline.core.steps import CallModel, Generate, Summarise
from threadline.core.thread import Thread, result_of
from threadline.core.values import encode

MEDIA_BYTES = 6000
"""What an image or a document counts for. Its own size says little about its tokens."""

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


def visible(thread: Thread, since: int, until: int | None = None) -> list[Message]:
    start = first_unsummarised(thread, since)
    messages = thread.messages[start:until]
    if until is None and len(thread.queue) > 1:
        for run in thread.started[1:]:
            if run.progress.calls:
                messages.insert(run.progress.replied_at + 1 - start, _results_so_far(run))
    if thread.summary is not None and start != since:
        messages.insert(0, thread.summary.message)
    return messages


def _results_so_far(run: RunState) -> Message:
    results = (
        result_of(call, run.steps.get(f"{run.turn}.{index}")) or ToolResult(call.id, call.name, _PENDING)
        for index, call in enumerate(run.progress.calls, 1)
    )
    return Message("tool", tuple(results))


def clipped(messages: list[Message], clip: int | None) -> list[Message]:
    def cut(part: Part) -> Part:
        if not isinstance(part, ToolResult) or clip is None:
            return part
        return replace(part, parts=tuple(Text(shorten(p.text, clip)) if isinstance(p, Text) else p for p in part.parts))

    if clip is None:
        return messages
    return [replace(each, parts=tuple(map(cut, each.parts))) if each.role == "tool" else each for each in messages]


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
    return MEDIA_BYTES if isinstance(part, Media) else len(part.text.encode())
