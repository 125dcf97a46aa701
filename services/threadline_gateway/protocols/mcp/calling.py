"""One call of a tool: its progress and its result, on a stream that any gateway can take up again."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, TypeVar

from litestar.types import ASGIApp
from msgspec import Meta, Struct, field

from threadline.client.runs import own_thread, watching
from threadline.core.runs import Run
from threadline.core.values import digest
from threadline.errors import ConflictError, InvalidError, NotFoundError
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import converted
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.jsonrpc import Call, Json, or_failure, pack, result_reply, success, unpack
from threadline_gateway.protocols.mcp import elicitation, tools
from threadline_gateway.protocols.narration import Narration, narrate, narrate_new, run_of
from threadline_gateway.protocols.turns import NOW, answered_by, first_question, reply, take_turn
from threadline_gateway.sse import event_stream, frame

T = TypeVar("T")
Token = Annotated[str, Meta(max_length=256)] | int

COMPLETE = {"resultType": "complete"}


class _Meta(Struct):
    progress_token: Token | None = field(default=None, name="progressToken")
    key: str | None = field(default=None, name="threadline/idempotencyKey")
    capabilities: Json = field(default_factory=dict, name="io.modelcontextprotocol/clientCapabilities")


class _Params(Struct, rename="camel"):
    name: str
    arguments: Json | None = None
    meta: _Meta = field(default_factory=_Meta, name="_meta")
    request_state: str | None = None
    input_responses: dict[str, elicitation.Filled] | None = None


class _Bookmark(Struct, array_like=True):
    """The id of an event. It holds all that a session would."""

    thread: str
    run: str
    call: Token
    progress_token: Token | None
    progress: Annotated[int, Meta(ge=0, le=2**31)] = 0


async def call_tool(request: Request, call: Call, version: str, *, is_modern: bool) -> ASGIApp:
    context, params = context_of(request), call.read(_Params)
    extra = COMPLETE if is_modern else {}
    try:
        if params.name == tools.CANCEL:
            place = _arguments(params, tools.Place)
            result = await tools.result_of(context.client, await context.client.cancel(place.thread, place.run))
            return result_reply(call, result | {"isError": False} | extra)
        narration = await _begin(context, params)
    except (InvalidError, NotFoundError, ConflictError) as error:
        return result_reply(call, tools.refusal(error) | extra)
    run = await run_of(narration)
    assert call.id is not None
    mark = _Bookmark(run.thread, run.id, call.id, params.meta.progress_token)
    if not is_modern:
        # Earlier clients would try to parse an event with no data.
        frames = _frames(context, narration, mark, is_primed=version >= "2025-11-25")
        return event_stream(request, or_failure(call.id, frames))
    was_dismissed = any(form.action == "cancel" for form in (params.input_responses or {}).values())
    may_ask = elicitation.can_show_forms(params.meta.capabilities) and not was_dismissed
    frames = _frames(context, narration, mark, is_modern=True, may_ask=may_ask)
    # This version cannot resume a stream, but its clients call again when they are handed a state.
    return event_stream(request, or_failure(call.id, frames), farewell=frame(success(call.id, _call_again(mark))))


async def resume_call(request: Request, last_event_id: str) -> ASGIApp:
    context = context_of(request)
    if (mark := unpack(last_event_id, _Bookmark)) is None:
        raise InvalidError("Last-Event-ID is not the id of an event that a gateway sent.")
    narration = await narrate(context.client, mark.thread, mark.run, after=NOW)
    return event_stream(request, or_failure(mark.call, _frames(context, narration, mark)))


async def _begin(context: Context, params: _Params) -> Narration:
    client = context.client
    if params.request_state is not None:
        if (state := unpack(params.request_state, tuple[str, str])) is None:
            raise InvalidError("`requestState` is not one that a gateway sent.")
        await elicitation.hand_in(context, await client.get(*state), params.input_responses or {})
        return await narrate(client, *state, after=NOW)
    id = f"mcp-{digest(params.meta.key or client.store.bus.unique())}"
    if params.name == tools.CONTINUE:
        return await _continue(context, _arguments(params, tools.Continuation), id)
    agent = await tools.agent_behind(client, params.name)
    task = _arguments(params, tools.Task)
    if not task.thread:
        return await narrate_new(client, agent, task.input, thread=own_thread(id), id=id)
    # Models make up ids, and two that made up the same one would share a conversation.
    if await client.store.log.head(watching(client, task.thread).address) is None:
        raise NotFoundError(f"There is no thread {task.thread!r}. Leave out `thread` to begin one.")
    return await take_turn(context, agent, task.input, thread=task.thread, id=id)


async def _continue(context: Context, given: tools.Continuation, id: str) -> Narration:
    if given.answer is None:
        return await narrate(context.client, given.thread, given.run, after=NOW)
    async with watching(context.client, given.thread) as watch:
        watch.find(given.run)
        question = answered_by(watch.fold.thread, id) or first_question(watch.run.waiting)
    if question is None:
        raise ConflictError("The run has no question to answer, and only a person can approve. Leave out `answer`.")
    return await reply(context, given.thread, question, given.answer, id)


def _arguments(params: _Params, form: type[T]) -> T:
    return converted(params.arguments or {}, form, "The arguments are not valid")


async def _frames(
    context: Context,
    narration: Narration,
    mark: _Bookmark,
    *,
    is_modern: bool = False,
    is_primed: bool = False,
    may_ask: bool = False,
) -> AsyncGenerator[bytes, None]:
    def marked(data: bytes) -> bytes:
        return data if is_modern else b"id: %b\n%b" % (pack(mark).encode(), data)

    async with aclosing(narration):
        if is_primed:
            yield marked(b"data:\n\n")
        async for happening in narration:
            if isinstance(happening, told.Ended):
                result = await _result(context, happening.run, mark, may_ask)
                yield frame(success(mark.call, (COMPLETE if is_modern else {}) | result))
            elif mark.progress_token is not None and (news := _news(happening)):
                mark.progress += 1
                params = {"progressToken": mark.progress_token, "progress": mark.progress, "message": news}
                yield marked(frame({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))


async def _result(context: Context, run: Run, mark: _Bookmark, may_ask: bool) -> Json:
    if may_ask and (forms := elicitation.forms_for(run, context.caller)):
        return _call_again(mark) | {"inputRequests": forms}
    return await tools.result_of(context.client, run)


def _call_again(mark: _Bookmark) -> Json:
    return {"resultType": "input_required", "requestState": pack((mark.thread, mark.run))}


def _news(happening: told.Happening) -> str | None:
    match happening:
        case told.ReplyBegan():
            return "Writing a reply."
        case told.Called():
            return f"Calling {happening.tool}."
        case told.Returned():
            return f"The call of {happening.tool} has ended."
    return None
