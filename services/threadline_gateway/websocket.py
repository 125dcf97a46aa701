"""One WebSocket on which a client starts, answers and cancels runs, and follows several threads.

Messages are handled one at a time, and the next is not read until the last has its reply. A followed thread is
written no faster than the client reads. So nothing piles up here, and each thread's feed bounds what it holds.
"""

import asyncio
from contextlib import aclosing, suppress
from typing import Annotated, Any, cast

import litestar
from litestar.exceptions import WebSocketException
from litestar.types import Message, Scope, Send
from msgspec import Meta, Struct, structs

from threadline.calls import Delta
from threadline.core.runs import Run
from threadline.core.values import MAX_NAME_BYTES, check_name, encode
from threadline.errors import ConflictError, InvalidError
from threadline.tasks import Tasks
from threadline_gateway import runs
from threadline_gateway.answering import answer_as
from threadline_gateway.context import Context, context_of
from threadline_gateway.incoming import decoded
from threadline_gateway.replies import PROBLEM_TYPE, headers_for, problem_of, problem_reply
from threadline_gateway.roles import needs

SUBPROTOCOL = "threadline.v1"
MAX_FOLLOWED = 64
CLOSE_SECONDS = 2.0
SERVICE_RESTART = 1012

Ref = Annotated[str, Meta(max_length=MAX_NAME_BYTES)] | Annotated[int, Meta(ge=-(2**53), le=2**53)] | None
"""The client's own name for a message, which its reply repeats."""


class Envelope(Struct):
    type: str | None = None
    ref: Ref = None


class Start(runs.RunRequest, tag="start"):
    ref: Ref = None


class Follow(Struct, tag="follow", forbid_unknown_fields=True):
    thread: str
    after: Annotated[int, Meta(ge=0, le=10**18)] = 0
    held: bool = False
    ref: Ref = None


class Unfollow(Struct, tag="unfollow", forbid_unknown_fields=True):
    thread: str
    ref: Ref = None


class Answer(runs.NewAnswer, tag="answer", kw_only=True):
    thread: str
    waiting: str
    ref: Ref = None


class Cancel(Struct, tag="cancel", forbid_unknown_fields=True):
    thread: str
    run: str
    ref: Ref = None


_FORMS: dict[object, type[Struct]] = {
    form.__struct_config__.tag: form for form in (Start, Follow, Unfollow, Answer, Cancel)
}


@litestar.websocket("/v1/ws", opt=needs("run", "approve", "read"))
async def converse(socket: litestar.WebSocket[Any, Any, Any]) -> None:
    context, tasks = context_of(socket), Tasks()
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    waits = [tasks.spawn(_Session(socket, context, tasks).serve()), tasks.spawn(context.closing.wait())]
    try:
        with context.metrics.open_streams.track_inprogress():
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await tasks.cancel()
    if context.closing.is_set():
        with suppress(OSError, RuntimeError, WebSocketException):  # The client has gone, or does not read.
            async with asyncio.timeout(CLOSE_SECONDS):
                await socket.close(SERVICE_RESTART, "Connect again, and follow each thread from its last event.")


class _Session:
    def __init__(self, socket: litestar.WebSocket[Any, Any, Any], context: Context, tasks: Tasks) -> None:
        self._socket = socket
        self._context = context
        self._tasks = tasks
        self._followed: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()

    async def serve(self) -> None:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            await self._say(await self._reply_to(received.get("text") or received.get("bytes") or ""))

    async def _reply_to(self, data: str | bytes) -> dict[str, Any]:
        ref = None
        try:
            try:
                envelope = decoded(data, Envelope, "message")
                ref = envelope.ref
            finally:
                self._context.admit()  # One that cannot be read counts too.
            if envelope.type not in _FORMS:
                raise InvalidError(f"A message's `type` must be one of {', '.join(map(str, _FORMS))}.")
            run = await self._act(decoded(data, _FORMS[envelope.type], "message"))
        except Exception as error:
            return _problem(error) | {"ref": ref}
        return {"type": "reply", "ref": ref} | ({"run": run} if run else {})

    async def _act(self, message: Struct) -> Run | None:
        context = self._context
        match message:
            case Start():
                context.caller.require("run")
                return await runs.start(context.client, message, wait=0)
            case Answer():
                check_name("thread id", message.thread)
                check_name("waiting id", message.waiting)
                decision = {name: getattr(message, name) for name in runs.NewAnswer.__struct_fields__}
                return await answer_as(context, message.thread, message.waiting, **decision)
            case Cancel():
                context.caller.require("run", "approve")
                check_name("run id", message.run)
                return await context.client.cancel(message.thread, message.run)
            case Follow():
                self._follow(message)
            case Unfollow():
                self._unfollow(message.thread)
        return None

    def _follow(self, follow: Follow) -> None:
        check_name("thread id", follow.thread)
        if follow.held:
            self._context.caller.require("admin")
        self._unfollow(follow.thread)
        if len(self._followed) >= MAX_FOLLOWED:
            raise ConflictError(f"A socket may follow {MAX_FOLLOWED} threads. Unfollow one, or open another socket.")
        self._followed[follow.thread] = self._tasks.spawn(self._relay(follow))

    def _unfollow(self, thread: str) -> None:
        if relay := self._followed.pop(thread, None):
            relay.cancel()

    async def _relay(self, follow: Follow) -> None:
        thread = follow.thread
        items = self._context.client.events(thread, after=follow.after, follow=True, deltas=True, held=follow.held)
        try:
            async with aclosing(items):
                async for item in items:
                    if isinstance(item, Delta):
                        await self._say({"type": "delta", "thread": thread, **structs.asdict(item)})
                    else:
                        await self._say({"type": "event", "thread": thread, "event": item.as_dict()})
        except Exception as error:
            await self._say(_problem(error) | {"ref": follow.ref, "thread": thread})
            if self._followed.get(thread) is asyncio.current_task():
                del self._followed[thread]

    async def _say(self, message: dict[str, Any]) -> None:
        # In turn, or every thread that waited for room in the socket would write at once.
        async with self._turn:
            # Sending fails once the socket is closed, which `serve` is about to learn.
            with suppress(OSError, RuntimeError, WebSocketException):
                await self._socket.send({"type": "websocket.send", "text": encode(message).decode(), "bytes": None})


def _problem(error: Exception) -> dict[str, Any]:
    problem = problem_of(error)
    message = {"type": "problem", **structs.asdict(problem)}
    if seconds := headers_for(error, problem.status).get("retry-after"):
        message["retry_after"] = int(seconds)
    return message


async def note_refusal(error: Exception, scope: Scope) -> None:
    scope["state"]["refusal"] = error


def explaining_refusal(scope: Scope, send: Send) -> Send:
    """Litestar refuses a handshake with a bare 403. This gives the problem that a request would get."""
    is_accepted = False

    async def send_or_explain(message: Message) -> None:
        nonlocal is_accepted
        is_accepted = is_accepted or message["type"] == "websocket.accept"
        if is_accepted or (error := scope["state"].get("refusal")) is None:
            await send(message)
            return
        reply = problem_reply(None, error)
        headers = [
            (name.encode(), value.encode()) for name, value in (reply.headers | {"content-type": PROBLEM_TYPE}).items()
        ]
        await send(
            cast(Any, {"type": "websocket.http.response.start", "status": reply.status_code, "headers": headers})
        )
        await send(cast(Any, {"type": "websocket.http.response.body", "body": reply.content}))

    return send_or_explain
