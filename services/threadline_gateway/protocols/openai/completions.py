"""A run as a chat completion, whole or in chunks."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from threadline.core.runs import Run
from threadline.core.values import as_text, encode
from threadline.errors import ThreadlineError
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.narration import Narration
from threadline_gateway.protocols.openai.reading import Chat
from threadline_gateway.protocols.openai.refusals import described, failure_of
from threadline_gateway.protocols.turns import what_waits
from threadline_gateway.sse import frame

Json = dict[str, Any]

WITHDRAWN = "[The reply above was withdrawn.]"
"""Chunks cannot be taken back."""


class Completion:
    def __init__(self, id: str, chat: Chat) -> None:
        self._head = {"id": id, "created": int(time.time()), "model": chat.agent}
        self._wants_json = chat.asking["output"] is not None
        self._wants_usage = chat.wants_usage

    def whole(self, run: Run) -> Json:
        if failure := failure_of(run):
            raise failure
        message = {"role": "assistant", "content": None, "refusal": None} | self._last_words(run)
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(run)}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(run), "threadline": _standing(run)}
        return self._head | body

    async def chunks(self, narration: Narration) -> AsyncGenerator[bytes, None]:
        speaking: str | None = None
        try:
            async with aclosing(narration):
                yield self._chunk({"role": "assistant", "content": ""})
                async for happening in narration:
                    match happening:
                        case told.Thought():
                            yield self._chunk({"reasoning_content": happening.text})
                        case told.Said() if not self._wants_json:
                            gap = "" if speaking in (None, happening.reply) else "\n\n"
                            speaking = happening.reply
                            yield self._chunk({"content": gap + happening.text})
                        case told.Retracted() if speaking is not None:
                            speaking = WITHDRAWN
                            yield self._chunk({"content": f"\n\n{WITHDRAWN}"})
                        case told.Ended():
                            yield self._ending(happening.run, "" if speaking is None else "\n\n")
        except ThreadlineError as error:
            yield frame(described(error)[1])

    def _ending(self, run: Run, gap: str) -> bytes:
        if failure := failure_of(run):
            return frame(described(failure)[1])
        frames = []
        if run.waiting or self._wants_json:
            frames.append(self._chunk({name: gap + text for name, text in self._last_words(run).items()}))
        frames.append(self._chunk({}, _finish_reason(run), threadline=_standing(run)))
        if self._wants_usage:
            frames.append(self._chunk({}, choices=[], usage=_usage(run)))
        return b"".join([*frames, b"data: [DONE]\n\n"])

    def _last_words(self, run: Run) -> dict[str, str]:
        """A caller who asked for JSON parses the content, so other words go where it expects a refusal."""
        if run.waiting:
            return {"refusal" if self._wants_json else "content": what_waits(run.waiting)}
        if not self._wants_json:
            return {"content": "" if run.output is None else as_text(run.output)}
        if run.stop_reason != "stop" and isinstance(run.output, str | None):
            return {"refusal": run.output or f"The run ended early, for the reason {run.stop_reason}."}
        return {"content": encode(run.output).decode()}

    def _chunk(self, delta: Json, finish_reason: str | None = None, **fields: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(self._head | {"object": "chat.completion.chunk", "choices": [choice]} | fields)


def _finish_reason(run: Run) -> str:
    return "length" if run.stop_reason == "length" else "stop"


def _standing(run: Run) -> Json:
    return {
        "thread": run.thread,
        "run": run.id,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "waiting": run.waiting,
        "cost": run.usage.cost,
    }


def _usage(run: Run) -> Json:
    return {
        "prompt_tokens": run.usage.input_tokens,
        "completion_tokens": run.usage.output_tokens,
        "total_tokens": run.usage.input_tokens + run.usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": run.usage.cache_read_tokens},
    }
