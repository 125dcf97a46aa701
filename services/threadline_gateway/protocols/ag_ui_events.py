"""A narration as AG-UI events, leaving out what the client's messages hold already."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw

from threadline.core.runs import Run
from threadline.core.values import Failure, as_text
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.chats import Chunk

PROTOCOL_VERSION = "1.0"

_YES_OR_NO = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
_RESOLVE = {"resolve": {"enum": ["retry", "fail"]}}
_FIELDS: dict[str, dict[str, Any]] = {
    "approval": _YES_OR_NO | {"editedArgs": {"type": "object"}},
    "budget": _YES_OR_NO | {"tokens": {"type": "integer"}, "cost": {"type": "number"}},
    "paused": {"approved": {"const": True}},
    "unknown_outcome": {"resolve": {"enum": ["retry", "fail", "result"]}, "result": {}},
    "parked": _RESOLVE,
    "code_changed": _RESOLVE,
}


def run_error(message: str, code: str = "stream_failed") -> Chunk:
    return {"type": "RUN_ERROR", "message": message, "code": code}


class Events:
    def __init__(self, thread: str, run: str, held: Mapping[str, Raw], answered: Collection[str | None]) -> None:
        self._ids = {"threadId": thread, "runId": run}
        self._messages: dict[str, Raw | dict[str, Any]] = dict(held)
        """The client's, as it will have them once it has read what was sent."""
        self._answered = answered
        self._written: dict[str, str] = {}
        self._open: dict[str, str] = {}
        """The role of each message that has been started and not ended."""
        self._asked: dict[str, told.Asked] = {}

    def of(self, happening: told.Happening) -> Iterator[Chunk]:
        match happening:
            case told.Opened():
                yield {"type": "RUN_STARTED", **self._ids, "protocolVersion": PROTOCOL_VERSION}
            case told.StateIs(state):
                yield {"type": "STATE_SNAPSHOT", "snapshot": state}
            case told.StatePatched(patch):
                yield {"type": "STATE_DELTA", "delta": patch}
            case told.Thought(reply, text):
                yield from self._write(f"{reply}-reasoning", "reasoning", text)
            case told.Said(reply, text):
                yield from self._write(reply, "assistant", text)
            case told.Retracted(reply):
                del self._written[reply]
                yield from self._blank(reply)
            case told.Called():
                yield from self._call(happening)
            case told.ReplyEnded():
                yield from self._close()
            case told.Returned() if happening.call not in self._answered:
                yield from self._give_result(happening)
            case told.Asked(item):
                self._asked[item.id] = happening
            case told.Answered(id):
                del self._asked[id]
            case told.Ended(run):
                yield from self._end(run)

    def _message(self, id: str, role: str) -> dict[str, Any]:
        message = self._messages.setdefault(id, {"id": id, "role": role, "content": ""})
        whole = msgspec.json.decode(message, type=dict[str, Any]) if isinstance(message, Raw) else message
        if not isinstance(whole.get("content"), str):
            whole["content"] = ""
        self._messages[id] = whole
        return whole

    def _write(self, id: str, role: str, piece: str) -> Iterator[Chunk]:
        message = self._message(id, role)
        text = self._written[id] = self._written.get(id, "") + piece
        if message["content"].startswith(text):
            return
        if not text.startswith(message["content"]):
            yield from self._blank(id)
        kind = "REASONING_MESSAGE" if role == "reasoning" else "TEXT_MESSAGE"
        if id not in self._open:
            yield from self._close()
            self._open[id] = role
            if role == "reasoning":
                yield {"type": "REASONING_START", "messageId": id}
            yield {"type": f"{kind}_START", "messageId": id, "role": role}
        yield {"type": f"{kind}_CONTENT", "messageId": id, "delta": text[len(message["content"]) :]}
        self._messages[id] = message | {"content": text}

    def _close(self) -> Iterator[Chunk]:
        for id, role in self._open.items():
            ends = ("REASONING_MESSAGE_END", "REASONING_END") if role == "reasoning" else ("TEXT_MESSAGE_END",)
            yield from ({"type": type, "messageId": id} for type in ends)
        self._open.clear()

    def _blank(self, id: str) -> Iterator[Chunk]:
        """A snapshot is the one event that can take text away."""
        yield from self._close()
        self._message(id, "assistant")["content"] = ""
        yield {"type": "MESSAGES_SNAPSHOT", "messages": list(self._messages.values())}

    def _call(self, called: told.Called) -> Iterator[Chunk]:
        message = self._message(called.reply, "assistant")
        calls = held if isinstance(held := message.get("toolCalls"), list) else []
        function = {"name": called.tool, "arguments": as_text(called.arguments)}
        call = {"id": called.call, "type": "function", "function": function}
        if call in calls:
            return
        # Starting a call again replaces its arguments.
        message["toolCalls"] = [*(each for each in calls if not _has_id(each, called.call)), call]
        id = {"toolCallId": called.call}
        yield from self._close()
        yield {"type": "TOOL_CALL_START", **id, "toolCallName": called.tool, "parentMessageId": called.reply}
        yield {"type": "TOOL_CALL_ARGS", **id, "delta": function["arguments"]}
        yield {"type": "TOOL_CALL_END", **id}

    def _give_result(self, returned: told.Returned) -> Iterator[Chunk]:
        id = f"{returned.call}-result"
        result: Chunk = {"role": "tool", "toolCallId": returned.call, "content": returned.text}
        if isinstance(returned.outcome, Failure):
            result["metadata"] = {"error": returned.outcome.code}
        self._messages[id] = {"id": id, **result}
        yield {"type": "TOOL_CALL_RESULT", "messageId": id, **result}

    def _end(self, run: Run) -> Iterator[Chunk]:
        if run.error is not None:
            yield run_error(run.error.message, run.error.code)
            return
        for asked in self._asked.values():
            # What a client runs or approves is the call as hooks left it.
            if asked.item.kind in ("client_tool", "approval") and (called := asked.called):
                yield from self._call(msgspec.structs.replace(called, arguments=asked.item.arguments or {}))
        result = {} if run.output is None else {"result": run.output}
        yield {"type": "RUN_FINISHED", **self._ids, **result, "outcome": self._outcome(run)}

    def _outcome(self, run: Run) -> dict[str, Any]:
        waiting = list(self._asked.values())
        if run.status == "cancelled":
            return {"type": "cancelled"}
        if interrupts := [_interrupt(asked) for asked in waiting if asked.item.kind != "client_tool"]:
            return {"type": "interrupt", "interrupts": interrupts}
        return {"type": "success", **({"pendingToolCallIds": [asked.call for asked in waiting]} if waiting else {})}


def _has_id(call: object, id: str) -> bool:
    return isinstance(call, dict) and call.get("id") == id


def _interrupt(asked: told.Asked) -> dict[str, Any]:
    item = asked.item
    reason = {"approval": "tool_call" if asked.call else "confirmation", "question": "input_required"}.get(item.kind)
    schema = {"type": "object", "properties": _FIELDS[item.kind]} if item.kind in _FIELDS else {"type": "string"}
    about = {"kind": item.kind, "tool": item.tool, "arguments": item.arguments}
    interrupt = {
        "id": item.id,
        "reason": reason or f"threadline:{item.kind}",
        "message": item.text,
        "toolCallId": asked.call,
        "responseSchema": item.schema or schema,
        "expiresAt": None if item.expires is None else datetime.fromtimestamp(item.expires, UTC).isoformat(),
        "metadata": {key: value for key, value in about.items() if value is not None},
    }
    return {key: value for key, value in interrupt.items() if value is not None}
