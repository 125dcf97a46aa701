"""A narration as the chunks of one UI message, leaving out the parts that the client has already.

Each reply is a step. What waits for a person and has no call of its own to show it gets a stand-in tool part, in a
last step: the SDK sends answers by itself only once every tool part of the last step has one. For the same reason, a
message that asks nothing never ends in a step with tool parts, or the SDK would send it again and again.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct

from threadline.core.loop.definition import ASK_HUMAN
from threadline.core.runs import Run, Waiting
from threadline.core.values import Failure
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.chats import Chunk

STAND_IN = "waiting-"

_FINISH_REASONS = {"stop": "stop", "length": "length", "refusal": "content-filter"}
_FOR_THE_CLIENT = ("approval", "question", "client_tool")
_ANSWERED = ("output-available", "output-error", "output-denied")


class Approval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class Part(Struct, rename="camel"):
    type: str
    text: str = ""
    state: str | None = None
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: Approval | None = None


def error_chunk(message: str) -> Chunk:
    return {"type": "error", "errorText": message}


class Chunks:
    """`held` are the parts of the message that goes on. `approved` and `open` are ids of the thread's items."""

    def __init__(self, held: Sequence[Part] = (), approved: Collection[str] = (), open: Collection[str] = ()) -> None:
        self._held = {part.tool_call_id: part for part in held if part.tool_call_id}
        self._settled = {
            id: id.removeprefix(STAND_IN) in approved
            for id, part in self._held.items()
            if id.startswith(STAND_IN)
            and part.approval
            and part.state not in _ANSWERED
            and part.approval.id not in open
        }
        self._steps = _texts_of_steps(held)
        """Those that the client has, and that have yet to be passed over."""
        self._had: dict[str, str] | None = None
        """What it has of this reply's text and reasoning, and has yet to be passed over."""
        self._open: tuple[str, str] | None = None
        self._parts = 0
        last_step = takewhile(lambda part: part.type != "step-start", reversed(held))
        self._ends_in_tools = any(part.tool_call_id for part in last_step)
        self._calls: dict[str, told.Called] = {}
        """Those with no result yet."""
        self._asked: dict[str, told.Asked] = {}

    def of(self, happening: told.Happening) -> Iterator[Chunk]:
        match happening:
            case told.Opened(run):
                yield {"type": "start", "messageId": run.id}
                for id, is_approved in self._settled.items():
                    output = {"type": "tool-output-available", "output": "Approved."}
                    yield {**(output if is_approved else {"type": "tool-output-denied"}), "toolCallId": id}
            case told.ReplyBegan():
                self._had = self._steps.pop(0) if self._steps else None
                if self._had is None:
                    self._ends_in_tools = False
                    yield {"type": "start-step"}
            case told.Thought(_, text):
                yield from self._write("reasoning", text)
            case told.Said(_, text):
                yield from self._write("text", text)
            case told.Retracted():
                yield from self._retract()
            case told.Called():
                self._calls[happening.call] = happening
                if happening.call not in self._held:
                    self._ends_in_tools = True
                    yield from self._close()
                    yield _input(happening.call, happening.tool, happening.arguments, is_ours=True)
            case told.ReplyEnded():
                yield from self._close()
                yield {"type": "finish-step"}
            case told.Returned():
                del self._calls[happening.call]
                if (part := self._held.get(happening.call)) is None or part.state not in _ANSWERED:
                    yield _output(happening)
            case told.Asked(item):
                self._asked[item.id] = happening
            case told.Answered(id):
                del self._asked[id]
            case told.Ended(run):
                yield from self._end(run)

    def _write(self, kind: str, text: str) -> Iterator[Chunk]:
        if self._had and (had := self._had.pop(kind, "")):
            if had.startswith(text):
                self._had[kind] = had[len(text) :]
                return
            if text.startswith(had):
                text = text[len(had) :]
            elif kind == "text":
                yield from self._retract()
        if self._open is None or self._open[0] != kind:
            yield from self._close()
            self._parts += 1
            self._open = kind, f"part-{self._parts}"
            yield {"type": f"{kind}-start", "id": self._open[1]}
        yield {"type": f"{kind}-delta", "id": self._open[1], "delta": text}

    def _close(self) -> Iterator[Chunk]:
        if self._open is not None:
            yield {"type": f"{self._open[0]}-end", "id": self._open[1]}
            self._open = None

    def _retract(self) -> Iterator[Chunk]:
        """No chunk takes text away, so a part marks it."""
        if not self._steps:
            yield from self._close()
            yield {"type": "data-retracted", "data": {}}

    def _end(self, run: Run) -> Iterator[Chunk]:
        if run.error is not None:
            yield error_chunk(run.error.message)
            return
        if self._ends_in_tools and not any(item.kind in _FOR_THE_CLIENT for item in run.waiting):
            yield from ({"type": "start-step"}, {"type": "data-status", "data": run.status}, {"type": "finish-step"})
        if run.status == "cancelled":
            yield {"type": "abort", "reason": "The run was cancelled."}
        else:
            yield from self._ask()
            reason = _FINISH_REASONS.get(run.stop_reason or "", "other") if run.has_ended else "tool-calls"
            usage = msgspec.to_builtins(run.usage)
            yield {"type": "finish", "finishReason": reason, "messageMetadata": {"status": run.status, "usage": usage}}

    def _ask(self) -> Iterator[Chunk]:
        waiting = self._asked.values()
        approvals = [asked for asked in waiting if asked.item.kind == "approval"]
        own = {asked.call for asked in waiting if _has_own_part(asked)}
        are_apart = not (own >= self._calls.keys() and all(map(_has_own_part, waiting)))
        stand_ins = []
        for asked in waiting:
            item = asked.item
            if item.kind not in _FOR_THE_CLIENT:
                yield {"type": "data-waiting", "id": item.id, "data": item}
            elif STAND_IN + item.id in self._held or self._is_shown(asked):
                pass
            elif not _has_own_part(asked) or (are_apart and asked in approvals):
                stand_ins.append(item)
            else:
                called = self._calls[str(asked.call)]
                # As hooks left them.
                arguments = {"question": item.text} if item.kind == "question" else item.arguments
                yield from _put(item, called.call, called.tool, arguments)
        if stand_ins:
            yield {"type": "start-step"}
            for item in stand_ins:
                tool = (item.tool or "approve") if item.kind == "approval" else ASK_HUMAN.name
                words = {"question": item.text} | ({} if item.schema is None else {"schema": item.schema})
                is_call = item.kind == "approval" and item.tool is not None
                yield from _put(item, STAND_IN + item.id, tool, item.arguments if is_call else words)
            yield {"type": "finish-step"}

    def _is_shown(self, asked: told.Asked) -> bool:
        """To put a client's tool to it again would run that twice."""
        if (part := self._held.get(asked.call or "")) is None or not _has_own_part(asked):
            return False
        if asked.item.kind == "approval":
            return part.approval is not None and part.approval.id == asked.item.id
        return not part.provider_executed


def _has_own_part(asked: told.Asked) -> bool:
    """A question that a running tool puts is not that tool's call."""
    item = asked.item
    return asked.call is not None and (item.kind != "question" or item.tool is None)


def _put(item: Waiting, call: str, tool: str, arguments: object) -> Iterator[Chunk]:
    yield _input(call, tool, arguments, is_ours=False)
    if item.kind == "approval":
        yield {"type": "tool-approval-request", "approvalId": item.id, "toolCallId": call}


def _input(call: str, tool: str, input: object, *, is_ours: bool) -> Chunk:
    """The client's `onToolCall` is given those that are not ours."""
    return {
        "type": "tool-input-available",
        "toolCallId": call,
        "toolName": tool,
        "input": input,
        "providerExecuted": is_ours,
    }


def _output(returned: told.Returned) -> Chunk:
    if returned.is_denied:
        return {"type": "tool-output-denied", "toolCallId": returned.call}
    if isinstance(returned.outcome, Failure):
        return {"type": "tool-output-error", "toolCallId": returned.call, "errorText": returned.text}
    return {"type": "tool-output-available", "toolCallId": returned.call, "output": _structured(returned.text)}


def _structured(text: str) -> Any:
    """A tool's object or list reaches a model as JSON, and a component wants it back as it was."""
    if text.startswith(("{", "[")):
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            pass
    return text


def _texts_of_steps(parts: Sequence[Part]) -> list[dict[str, str]]:
    steps: list[dict[str, str]] = []
    for part, before in zip(parts, [None, *parts], strict=False):
        if part.type == "step-start":
            steps.append({"text": "", "reasoning": ""})
        elif part.tool_call_id.startswith(STAND_IN) or part.type == "data-status":
            if before is not None and before.type == "step-start":
                steps.pop()  # It is no reply's.
        elif steps and part.type in ("text", "reasoning"):
            steps[-1][part.type] += part.text
        elif steps and part.type == "data-retracted":
            steps[-1]["text"] = ""
    return steps
