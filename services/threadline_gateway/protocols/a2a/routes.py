"""The cards' addresses, and the methods."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from litestar import get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp
from msgspec import Struct, field

from threadline.core.values import encode
from threadline.errors import UnavailableError
from threadline_gateway.context import Context, Request, context_of, while_wanted
from threadline_gateway.incoming import path_id, query
from threadline_gateway.protocols import jsonrpc
from threadline_gateway.protocols.a2a import cards
from threadline_gateway.protocols.a2a.listing import Search, list_tasks
from threadline_gateway.protocols.a2a.messages import UNSUPPORTED_OPERATION, Message, receive
from threadline_gateway.protocols.a2a.tasks import find_task, task_of, updates
from threadline_gateway.protocols.jsonrpc import Call, Json, RpcError, result_reply
from threadline_gateway.protocols.narration import Narration, narrate, run_of
from threadline_gateway.protocols.turns import NOW, outcome
from threadline_gateway.roles import needs
from threadline_gateway.sse import event_stream, frame

NOT_CANCELABLE, NO_PUSH_NOTIFICATIONS, VERSION_NOT_SUPPORTED = -32002, -32003, -32009

_CARD = "/.well-known/agent-card.json"
_ANYONE = needs("run", "approve", "read")


class _Configuration(Struct, rename="camel"):
    return_immediately: bool = False
    task_push_notification_config: Json | None = None


class _Sending(Struct):
    message: Message
    configuration: _Configuration = field(default_factory=_Configuration)
    metadata: Json = {}


class _Naming(Struct):
    id: str


@get(_CARD, opt=_ANYONE)
async def get_gateway_card(request: Request) -> ASGIResponse:
    agents = await context_of(request).client.agents()
    return _card_reply(cards.card_of_all(request, [agent for agent in agents if not agent.stopped]))


@get("/a2a/{agent:str}" + _CARD, opt=_ANYONE)
async def get_agent_card(request: Request) -> ASGIResponse:
    return _card_reply(cards.card_of(request, await context_of(request).client.get_agent(path_id(request, "agent"))))


def _card_reply(card: Json) -> ASGIResponse:
    return ASGIResponse(body=encode(card), media_type="application/json", headers={"cache-control": "private"})


@post(["/a2a", "/a2a/{agent:str}"], opt=_ANYONE, exception_handlers={Exception: jsonrpc.failure_reply})
async def post_a2a(request: Request) -> ASGIApp:
    context, call = context_of(request), await jsonrpc.read_call(request)
    agent = path_id(request, "agent") if request.path_params else None
    version = request.headers.get("a2a-version") or query(request, "A2A-Version") or "0.3"
    if version.split(".")[:2] != cards.VERSION.split("."):
        raise RpcError(VERSION_NOT_SUPPORTED, f"Only A2A {cards.VERSION} is served. Say so in the header A2A-Version.")
    match call.method:
        case "SendMessage" | "SendStreamingMessage":
            return await _send(request, call, agent)
        case "GetTask":
            context.caller.require("run", "read")
            return result_reply(call, task_of(await find_task(context.client, agent, call.read(_Naming).id)))
        case "ListTasks":
            context.caller.require("read")
            return result_reply(call, await list_tasks(context, agent, call.read(Search)))
        case "CancelTask":
            context.caller.require("run")
            return result_reply(call, await _cancel(context, agent, call.read(_Naming).id))
        case "SubscribeToTask":
            context.caller.require("run", "read")
            return await _subscribe(request, call, agent)
        case "GetExtendedAgentCard":
            raise RpcError(UNSUPPORTED_OPERATION, "There is no extended card. The ordinary one is whole.")
        case method if "PushNotificationConfig" in method:
            raise _no_push()
    raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"A2A {cards.VERSION} has no method {call.method!r}.")


def _no_push() -> RpcError:
    return RpcError(NO_PUSH_NOTIFICATIONS, "Push notifications are not supported. Use SubscribeToTask or GetTask.")


async def _send(request: Request, call: Call, agent: str | None) -> ASGIApp:
    context, sending = context_of(request), call.read(_Sending)
    context.caller.require("run", "approve")
    if sending.configuration.task_push_notification_config:
        raise _no_push()
    narration = await receive(context, agent, sending.message, sending.metadata)
    if call.method == "SendStreamingMessage":
        return _stream(request, call, narration)
    async with aclosing(narration):
        run = await run_of(narration)
        if not sending.configuration.return_immediately:
            await while_wanted(request, outcome(narration))  # A gateway that closes gives the task as it stands.
    return result_reply(call, {"task": task_of(await context.client.get(run.thread, run.id))})


async def _cancel(context: Context, agent: str | None, id: str) -> Json:
    run = await find_task(context.client, agent, id)
    run = await context.client.cancel(run.thread, run.id)
    if run.status in ("completed", "failed"):
        raise RpcError(NOT_CANCELABLE, f"The task has already {run.status}.")
    return task_of(run)


async def _subscribe(request: Request, call: Call, agent: str | None) -> ASGIApp:
    client = context_of(request).client
    run = await find_task(client, agent, call.read(_Naming).id)
    if run.has_ended:
        raise RpcError(UNSUPPORTED_OPERATION, "The task has ended. GetTask gives its outcome.")
    narration = await narrate(client, run.thread, run.id, after=NOW, through_waits=True)
    return _stream(request, call, narration, through_waits=True)


def _stream(request: Request, call: Call, narration: Narration, *, through_waits: bool = False) -> ASGIApp:
    async def frames() -> AsyncGenerator[bytes, None]:
        async with aclosing(updates(narration, through_waits=through_waits)) as changes:
            async for change in changes:
                yield frame(jsonrpc.success(call.id, change))

    closing = UnavailableError("This gateway is closing. The task goes on: rejoin it with SubscribeToTask.")
    return event_stream(
        request, jsonrpc.or_failure(call.id, frames()), farewell=frame(jsonrpc.failure(call.id, closing))
    )


ROUTES = (get_gateway_card, get_agent_card, post_a2a)
