"""Starting a run, reading and controlling it, and answering what it waits for."""

from typing import Annotated, Any, Literal

from litestar import get, post
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct, field, structs

from threadline.client import Client
from threadline.core.messages import Media
from threadline.core.options import Policy
from threadline.core.runs import Run
from threadline.core.spending import Budget
from threadline_gateway.answering import answer_as, signed
from threadline_gateway.context import Request, context_of, while_wanted
from threadline_gateway.incoming import MAX_WAIT_SECONDS, json_body, path_id, query, wait_seconds, whole_number
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs

BRIEF_SECONDS = 1.0
"""A wait this short is left to end by itself. Only a longer one pays for watching whether it is still wanted."""


class Attachment(Struct, forbid_unknown_fields=True):
    """An image or a document: either `data`, in base64, or a `url` that the model's provider fetches."""

    media_type: Annotated[str, Meta(pattern=r"^[\w.+-]+/[\w.+-]+$", max_length=255)]
    data: bytes | None = None
    url: Annotated[str, Meta(pattern="^https?://")] | None = None
    name: str | None = None


class ClientTool(Struct, forbid_unknown_fields=True):
    """A tool that the caller runs. A call to it waits, as an item of kind `client_tool`, for its result."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})


class RunRequest(Struct, forbid_unknown_fields=True):
    agent: str
    input: Any
    thread: str | None = None
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None
    attachments: list[Attachment] | None = None
    model: str | None = None
    params: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    on_busy: Policy | None = None
    budget: Budget | None = None
    timeout: float | None = None
    state: dict[str, Any] | None = None
    client_tools: list[ClientTool] | None = None


class NewRun(RunRequest):
    """`id` is the idempotency key. With `wait`, the reply comes when the run ends or needs a person."""

    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] | None = None


class NewAnswer(Struct, forbid_unknown_fields=True):
    """Which fields fit depends on the item's `kind`. `by` and `reason` fit every kind."""

    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None
    arguments: dict[str, Any] | None = None
    tokens: int | None = None
    cost: float | None = None
    by: str | None = None
    reason: str | None = None


class Signature(Struct, forbid_unknown_fields=True):
    """Who pauses or resumes a run, and why. The body may be left out."""

    by: str | None = None
    reason: str | None = None


class NewSignal(Struct, forbid_unknown_fields=True):
    """A repeat with the same `id` is harmless. The body may be left out."""

    value: Any = None
    id: str | None = None


class ThreadState(Struct):
    state: dict[str, Any]


@post("/v1/runs", opt=needs("run"))
async def start_run(request: Request) -> ASGIResponse:
    new = await json_body(request, NewRun)
    wait = new.wait or 0
    run = await start(context_of(request).client, new, min(wait, BRIEF_SECONDS))
    if wait > BRIEF_SECONDS and not run.has_ended:
        run = await wait_for(request, run.thread, run.id, wait - BRIEF_SECONDS)
    return json_reply(run)


@get("/v1/threads/{thread:str}/runs/{run:str}", opt=needs("run", "approve", "read"))
async def get_run(request: Request) -> ASGIResponse:
    wait = wait_seconds(query(request, "wait"))
    return json_reply(await wait_for(request, path_id(request, "thread"), path_id(request, "run"), wait))


@post("/v1/threads/{thread:str}/runs/{run:str}/cancel", opt=needs("run", "approve"))
async def cancel_run(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.cancel(path_id(request, "thread"), path_id(request, "run")))


@post("/v1/threads/{thread:str}/runs/{run:str}/pause", opt=needs("approve"))
async def pause_run(request: Request) -> ASGIResponse:
    thread, run = path_id(request, "thread"), path_id(request, "run")
    context, given = context_of(request), await json_body(request, Signature, is_optional=True)
    return json_reply(await context.client.pause(thread, run, **signed(context.caller, given.by, given.reason)))


@post("/v1/threads/{thread:str}/runs/{run:str}/resume", opt=needs("approve"))
async def resume_run(request: Request) -> ASGIResponse:
    thread, run = path_id(request, "thread"), path_id(request, "run")
    context, given = context_of(request), await json_body(request, Signature, is_optional=True)
    return json_reply(await context.client.resume(thread, run, **signed(context.caller, given.by, given.reason)))


@post("/v1/threads/{thread:str}/runs/{run:str}/signals/{name:str}", opt=needs("approve"))
async def signal_run(request: Request) -> ASGIResponse:
    thread, run, name = (path_id(request, each) for each in ("thread", "run", "name"))
    new = await json_body(request, NewSignal, is_optional=True)
    return json_reply(await context_of(request).client.signal(thread, run, name, new.value, id=new.id))


@get("/v1/threads/{thread:str}/state", opt=needs("run", "approve", "read"))
async def get_state(request: Request) -> ASGIResponse:
    at = None if (given := query(request, "at")) is None else whole_number("at", given)
    return json_reply(ThreadState(await context_of(request).client.state(path_id(request, "thread"), at)))


@post("/v1/threads/{thread:str}/answers/{waiting:str}", opt=needs("run", "approve"))
async def answer(request: Request) -> ASGIResponse:
    thread, waiting = path_id(request, "thread"), path_id(request, "waiting")
    new = await json_body(request, NewAnswer)
    return json_reply(await answer_as(context_of(request), thread, waiting, **structs.asdict(new)))


ROUTES = (start_run, get_run, cancel_run, pause_run, resume_run, signal_run, answer, get_state)


async def start(client: Client, new: RunRequest, wait: float) -> Run:
    return await client.run(
        new.agent,
        new.input,
        thread=new.thread,
        id=new.id,
        user=new.user,
        metadata=new.metadata,
        attachments=[Media(each.media_type, each.data, each.url, each.name) for each in new.attachments or ()],
        model=new.model,
        params=new.params,
        output=new.output_schema,
        on_busy=new.on_busy,
        budget=new.budget,
        timeout=new.timeout,
        state=new.state,
        client_tools=[structs.asdict(each) for each in new.client_tools or ()],
        wait=wait,
    )


async def wait_for(request: Request, thread: str, id: str, wait: float) -> Run:
    """A gateway that is closing cuts the wait short, and replies with the run as it stands."""
    client = context_of(request).client
    if wait <= BRIEF_SECONDS:
        return await client.get(thread, id, wait=wait)
    return await while_wanted(request, client.get(thread, id, wait=wait)) or await client.get(thread, id)
