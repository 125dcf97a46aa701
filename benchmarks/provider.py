"""The model: a Chat Completions server that plays the part that `Task` gives it.

It shares the cores with what is being measured, so it is a bare protocol with no framework, and an instant reply is
one write.
"""

import asyncio
import time
from typing import Any, cast

import httptools
import msgspec
import uvloop

from benchmarks.task import KEY_LENGTH, Task, answer_from

BACKLOG = 4096
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


class Tally(msgspec.Struct):
    """What `GET` gives, on any path."""

    requests: int = 0
    last_request_at: float = 0
    """On the monotonic clock, which all processes share."""
    held: int = 0
    most_held: int = 0


class Message(msgspec.Struct):
    role: str
    content: str | None = None


class Request(msgspec.Struct):
    messages: list[Message]
    tools: list[dict[str, Any]]
    stream: bool = False


_requests = msgspec.json.Decoder(Request)
_tasks = msgspec.json.Decoder(Task)


def next_move(request: Request, task: Task, since: list[Message]) -> tuple[dict[str, Any], str]:
    """The assistant's message and its finish reason. `since` is the conversation after the task was set."""
    results = [message.content or "" for message in since if message.role == "tool"]
    if len(results) >= task.calls:
        answer = answer_from(message.content or "" for message in request.messages if message.role == "tool")
        return {"role": "assistant", "content": answer}, "stop"
    key = results[-1][:KEY_LENGTH] if results else task.key
    function = {"name": request.tools[0]["function"]["name"], "arguments": f'{{"key":"{key}","size":{task.size}}}'}
    call = {"index": 0, "id": f"call_{key}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"


def completion(kind: str, choice: dict[str, Any], usage: dict[str, int] | None = None) -> bytes:
    envelope = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "instant", "usage": usage}
    return msgspec.json.encode(envelope | {"choices": [{"index": 0, **choice}]})


def whole(body: bytes) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def chunk(data: bytes) -> bytes:
    event = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(event), event)


def delta(message: dict[str, Any]) -> bytes:
    return chunk(completion("chat.completion.chunk", {"delta": message, "finish_reason": None}))


def stream_end(finish: str) -> bytes:
    last = completion("chat.completion.chunk", {"delta": {}, "finish_reason": finish}, USAGE)
    return chunk(last) + chunk(b"[DONE]") + b"0\r\n\r\n"


class Connection(asyncio.Protocol):
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        if self._parser.get_method() == b"GET":
            self._transport.write(whole(msgspec.json.encode(self._tally)))
            return
        self._tally.requests += 1
        self._tally.last_request_at = time.monotonic()
        body, self._body = b"".join(self._body), []
        self._reply(_requests.decode(body))

    def _reply(self, request: Request) -> None:
        asked = max(index for index, message in enumerate(request.messages) if message.role == "user")
        task = _tasks.decode(request.messages[asked].content or "")
        if task.tokens:
            self._transport.write(STREAM_HEAD)
            self._tick(task.tokens, task.delay)
            return
        message, finish = next_move(request, task, request.messages[asked:])
        if request.stream:
            reply = STREAM_HEAD + delta(message) + stream_end(finish)
        else:
            reply = whole(completion("chat.completion", {"message": message, "finish_reason": finish}, USAGE))
        if task.delay:
            self._tally.held += 1
            self._tally.most_held = max(self._tally.most_held, self._tally.held)
            asyncio.get_running_loop().call_later(task.delay, self._release, reply)
        else:
            self._transport.write(reply)

    def _release(self, reply: bytes) -> None:
        self._tally.held -= 1
        if not self._transport.is_closing():
            self._transport.write(reply)

    def _tick(self, left: int, pause: float) -> None:
        if self._transport.is_closing():
            return
        if left:
            self._transport.write(delta({"content": f"{time.monotonic():.6f} "}))
            asyncio.get_running_loop().call_later(pause, self._tick, left - 1, pause)
        else:
            self._transport.write(stream_end("stop"))


async def serve() -> None:
    tally = Tally()
    server = await asyncio.get_running_loop().create_server(lambda: Connection(tally), "127.0.0.1", 0, backlog=BACKLOG)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
