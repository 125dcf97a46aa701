"""The routes that OpenAI's clients call."""

from contextlib import suppress
from urllib.parse import quote, unquote

from litestar import Router, get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp

from threadline.client import Client
from threadline.client.requests import make_start
from threadline.client.runs import own_thread, watching
from threadline.core.commands import serialise
from threadline.core.values import check_name, digest, encode
from threadline.errors import InvalidError, NotFoundError, UnavailableError
from threadline_gateway.context import Request, context_of, while_wanted
from threadline_gateway.incoming import path_id
from threadline_gateway.protocols.narration import run_of
from threadline_gateway.protocols.openai.completions import Completion, Json
from threadline_gateway.protocols.openai.reading import Chat, as_one_input, read_chat
from threadline_gateway.protocols.openai.refusals import KEY_HEADER, Refusal, described, error_reply, refuse_blind_retry
from threadline_gateway.protocols.turns import outcome, take_turn
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs
from threadline_gateway.sse import event_stream, frame

_CLOSING = "This gateway is closing. The run goes on: to rejoin it, repeat the request with its Idempotency-Key."


@get("/models", opt=needs("run", "read"))
async def list_models(request: Request) -> ASGIResponse:
    agents = await context_of(request).client.agents()
    return json_reply({"object": "list", "data": [_model(agent.name) for agent in agents if not agent.stopped]})


@get("/models/{model:str}", opt=needs("run", "read"))
async def get_model(request: Request) -> ASGIResponse:
    try:
        return json_reply(_model((await context_of(request).client.get_agent(path_id(request, "model"))).name))
    except NotFoundError as error:
        raise _no_model(str(error)) from None


@post("/chat/completions", opt=needs("run"))
async def complete_chat(request: Request) -> ASGIApp:
    context, chat = context_of(request), await read_chat(request)
    refuse_blind_retry(request)
    client = context.client
    check_name("model", chat.agent)
    if not await client.store.registry.knows(chat.agent, client.tenant):
        raise _no_model(await client.store.registry.explain_unknown(chat.agent, client.tenant))
    id = f"chatcmpl-{digest(request.headers.get(KEY_HEADER) or client.store.bus.unique())}"
    named = _named_thread(request)
    chat.asking.update({"id": id, "thread": (thread := named or own_thread(id))})
    if chat.history and await _checks_input(client, chat.agent):
        chat = chat if named and await _has_begun(client, named, besides=id) else as_one_input(chat)
    elif chat.history and not (named and await _has_begun(client, named)):
        await _set_history(client, chat, thread, id)

    narration = await take_turn(context, chat.agent, chat.input, **chat.asking)
    run = await run_of(narration)
    headers = {"threadline-thread": quote(thread, safe=""), "threadline-run": quote(run.id, safe="")}
    request.scope["state"]["run_headers"] = headers
    completion, closing = Completion(id, chat), UnavailableError(_CLOSING)
    if chat.is_streamed:
        # The SDKs take a stream that merely stops for a whole answer.
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        return event_stream(request, completion.chunks(narration), headers=raw, farewell=frame(described(closing)[1]))
    if (settled := await while_wanted(request, outcome(narration))) is None:
        raise closing
    return ASGIResponse(body=encode(completion.whole(settled)), media_type="application/json", headers=headers)


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "threadline"}


def _no_model(explanation: str) -> Refusal:
    return Refusal(explanation, "model_not_found", param="model", status=404)


def _named_thread(request: Request) -> str | None:
    if (sent := request.headers.get("threadline-thread")) is None:
        return None
    with suppress(UnicodeError):
        thread = unquote(sent.encode("latin-1").decode(), errors="strict")
        check_name("thread id", thread)
        return thread
    raise InvalidError("The Threadline-Thread header must be UTF-8, percent-encoded.")


async def _checks_input(client: Client, agent: str) -> bool:
    return any(each.checks_input for each in await client.store.registry.agents(client.tenant) if each.name == agent)


async def _has_begun(client: Client, thread: str, besides: str | None = None) -> bool:
    """Not if the run `besides` began it, so that a repeat of that request is read as it was the first time."""
    async with watching(client, thread) as watch:
        return watch.first_run not in (None, besides)


async def _set_history(client: Client, chat: Chat, thread: str, id: str) -> None:
    serialise(make_start(chat.input, chat.asking, id))  # A request that will be refused must leave no thread behind.
    await client.set_history(
        chat.agent, chat.history, thread=thread, id=f"{id}-history", user=chat.asking["user"], wait=0
    )


ROUTES = (
    Router("/v1", route_handlers=[list_models, get_model, complete_chat], exception_handlers={Exception: error_reply}),
)
