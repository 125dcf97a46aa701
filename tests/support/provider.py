"""A scripted model provider on loopback, in its own thread, for sync and async tests alike.

    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return "Refunded."
        return calls(("refund", {"order": "17"}))

    with ScriptedProvider(script) as provider:
        ...  # provider.base_url, provider.requests

A script gives a string, `calls(...)`, a `Reply`, an `Error` or a `Raw`. A sync script runs in a thread of its own, so
it may block. An async one runs on the server's loop, so it must not await anything that belongs to the test's loop.
To hold a reply back, put a `threading.Event` among its pieces or in its `delay`.

It answers in the format of the path that was asked: Chat Completions, Responses or Anthropic Messages.
"""

import asyncio
import inspect
import itertools
import json
import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import replies
from tests.support.objections import anthropic_objection, responses_objection


@dataclass
class Reply:
    """`text` is a string, streamed word by word, or a list of pieces and pauses (seconds or a `threading.Event`).

    Each call is `(name, arguments)` or `(name, arguments, id)`. Arguments given as a string are sent as they are.
    """

    text: str | list = ""
    calls: tuple = ()
    reasoning: str = ""
    finish: str | None = None
    delay: float | threading.Event = 0
    usage: tuple = (10, 5)


@dataclass
class Error:
    status: int
    message: str = "Scripted error."
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """Bytes and strings are sent as they are, dicts as SSE events, and pauses waited for. `drop` then hangs up."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "text/event-stream"
    drop: bool = False


DONE = "data: [DONE]\n\n"


def calls(*wanted, **options):
    return Reply(calls=wanted, **options)


def cut_off(text="", *wanted):
    """A reply that reached the token limit."""
    return Reply(text, wanted, finish="length")


def chunk(finish=None, **delta):
    """One event of a stream, for `Raw`."""
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def in_turn(*answers):
    """A script that gives these replies in order, and then the last one again and again."""
    remaining = itertools.chain(answers, itertools.repeat(answers[-1]))

    async def script(request):
        return next(remaining)

    return script


def objection(request):
    """Why a strict provider would refuse this request, if it would."""
    awaited, seen = [], set()
    for message in request["messages"]:
        role, content = message["role"], message.get("content")
        if role == "tool":
            if message["tool_call_id"] not in awaited:
                return f"The result {message['tool_call_id']!r} answers no call of the message before it."
            if not isinstance(content, str):
                return "A tool message holds only text."
            awaited.remove(message["tool_call_id"])
            continue
        if awaited:
            break
        if not content and not message.get("tool_calls"):
            return f"A message of the {role} is empty."
        for call in message.get("tool_calls", ()):
            if not call["id"] or call["id"] in seen:
                return f"The call id {call['id']!r} is empty or repeated."
            if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call["function"]["name"]):
                return f"The name of call {call['id']} is not valid."
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return f"The arguments of call {call['id']} are not JSON."
            seen.add(call["id"])
            awaited.append(call["id"])
    return f"These calls have no result: {', '.join(awaited)}." if awaited else None


def _chat_stream(reply, calls, pieces):
    yield chunk(role="assistant", content="")
    for word in _words(reply.reasoning):
        yield chunk(reasoning_content=word)
    for piece in pieces:
        yield chunk(content=piece) if isinstance(piece, str) else piece
    for index, (id, name, text) in enumerate(calls):
        opening = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk(tool_calls=[opening])
        for half in (text[: len(text) // 2], text[len(text) // 2 :]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk(reply.finish or ("tool_calls" if calls else "stop"))
    yield DONE


_FORMATS = {
    "/v1/chat/completions": (objection, replies.chat_document, _chat_stream),
    "/v1/responses": (responses_objection, replies.responses_document, replies.responses_stream),
    "/v1/messages": (anthropic_objection, replies.anthropic_document, replies.anthropic_stream),
}


class ScriptedProvider:
    def __init__(self, script, port=0):
        self.script = script
        self.requests = []
        self.headers = []
        """The headers of each request."""
        self.connections = set()
        """The client's address on each connection that carried a request."""
        self.hangups = 0
        """How many clients left before their reply ended."""
        self._port = port
        self._call_numbers = itertools.count(1)

    def __enter__(self):
        started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self.base_url = f"http://127.0.0.1:{started.result(timeout=30)}/v1"
        return self

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=64 * 1024 * 1024)
        for path in _FORMATS:
            app.router.add_post(path, self._handle)
        app.router.add_post("/v1/embeddings", self._embed)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", self._port, backlog=4096).start()
            started.set_result(runner.addresses[0][1])
            await self._stop.wait()
        except OSError as error:
            started.set_exception(error)
        finally:
            await runner.cleanup()

    async def _handle(self, http):
        request = await http.json()
        self.connections.add(http.transport and http.transport.get_extra_info("peername"))
        self.headers.append(http.headers)
        self.requests.append(request)
        try:
            return await _send(http, await self._answer(request, *_FORMATS[http.path]))
        except asyncio.CancelledError:
            self.hangups += 1
            raise
        except ConnectionError:
            self.hangups += 1
            return web.Response()

    async def _embed(self, http):
        self.requests.append(request := await http.json())
        return web.json_response({"data": [{"embedding": [1.0]} for _ in request["input"]]})

    async def _answer(self, request, check, as_document, as_stream):
        if reason := check(request):
            return _as_raw(Error(400, reason))
        try:
            answer = self.script(request) if inspect.iscoroutinefunction(self.script) else await self._ask(request)
            if inspect.isawaitable(answer):
                answer = await answer
        except Exception as error:
            # A 400 is not retried, so the test fails at once and shows why.
            return _as_raw(Error(400, f"The script raised {error!r}."))
        if isinstance(answer, Raw):
            return answer
        if isinstance(answer, Error):
            return _as_raw(answer)
        reply = Reply(answer) if isinstance(answer, str) else answer
        await _pause(reply.delay)
        calls = [self._call(*call) for call in reply.calls]
        if request.get("stream") is False:
            return Raw([json.dumps(as_document(reply, calls))], content_type="application/json")
        events = list(as_stream(reply, calls, _words(reply.text) if isinstance(reply.text, str) else reply.text))
        if request.get("stream_options", {}).get("include_usage"):
            usage = dict(zip(("prompt_tokens", "completion_tokens"), reply.usage, strict=True))
            events.insert(-1, {"choices": [], "usage": {**usage, "total_tokens": sum(reply.usage)}})
        return Raw(events)

    def _call(self, name, arguments, id=None):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return f"call_{next(self._call_numbers)}" if id is None else id, name, text

    def _ask(self, request):
        """A daemon thread for each request, so that a script which blocks holds up neither the others nor the exit."""
        answer = Future()
        answer.set_running_or_notify_cancel()

        def run():
            try:
                answer.set_result(self.script(request))
            except BaseException as error:
                answer.set_exception(RuntimeError(repr(error)))

        threading.Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(answer)


def _words(text):
    return re.findall(r"\s*\S+|\s+", text)


def _as_raw(error):
    body = json.dumps({"error": {"message": error.message, "code": error.code}})
    return Raw([body], error.status, error.headers, "application/json")


async def _pause(pause):
    if isinstance(pause, threading.Event):
        while not pause.is_set():
            await asyncio.sleep(0.005)
    elif pause:
        await asyncio.sleep(pause)


async def _send(http, raw):
    response = web.StreamResponse(status=raw.status, headers={"Content-Type": raw.content_type, **raw.headers})
    await response.prepare(http)
    for piece in raw.chunks:
        if isinstance(piece, dict):
            await response.write(f"data: {json.dumps(piece)}\n\n".encode())
        elif isinstance(piece, str | bytes):
            await response.write(piece.encode() if isinstance(piece, str) else piece)
        else:
            await _pause(piece)
    if raw.drop:
        http.transport.close()
    else:
        with suppress(ConnectionError):
            await response.write_eof()
    return response
