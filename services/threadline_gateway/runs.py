"""Starting a run, reading it, cancelling it, and answering what it waits for."""

from typing import Annotated, Any, Literal

from litestar import get, post
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct

from threadline.core.messages import Media
from threadline.core.runs import Run
from threadline_gateway.context import Request, context_of, while_wanted
from threadline_gateway.incoming import MAX_WAIT_SECONDS, json_body, path_id, query, wait_seconds
from threadline_gateway.replies import json_reply

BRIEF_SECONDS = 1.0
"""A wait this short is left to end by itself. Only a longer one pays for watching whether it is still wanted."""


class Attachment(Struct, forbid_unknown_fields=True):
    """An image or a document: either `data`, in base64, or a `url` that the model's provider fetches."""

    media_type: Annotated[str, Meta(pattern=r"^[\w.+-]+/[\w.+-]+$", max_length=255)]
    data: bytes | None = None
    url: Annotated[str, Meta(pattern="^https?://")] | None = None
    name: str | None = None


class NewRun(Struct, forbid_unknown_fields=True):
    """`id` is the idempotency key. With `wait`, the reply comes when the run ends or needs a person."""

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
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] | None = None


class NewAnswer(Struct, forbid_unknown_fields=True):
    """`approve` for an approval, `text` for a question, and otherwise `resolve`."""

    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None


@post("/v1/runs")
async def start_run(request: Request) -> ASGIResponse:
    new = await json_body(request, NewRun)
    wait = new.wait or 0
    run = await context_of(request).client.run(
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
        wait=min(wait, BRIEF_SECONDS),
    )
    if wait > BRIEF_SECONDS and not run.has_ended:
        run = await _wait_for(request, run.thread, run.id, wait - BRIEF_SECONDS)
    return json_reply(run)


@get("/v1/threads/{thread:str}/runs/{run:str}")
async def get_run(request: Request) -> ASGIResponse:
    wait = wait_seconds(query(request, "wait"))
    return json_reply(await _wait_for(request, path_id(request, "thread"), path_id(request, "run"), wait))


@post("/v1/threads/{thread:str}/runs/{run:str}/cancel")
async def cancel_run(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.cancel(path_id(request, "thread"), path_id(request, "run")))


@post("/v1/threads/{thread:str}/answers/{waiting:str}")
async def answer(request: Request) -> ASGIResponse:
    thread, waiting = path_id(request, "thread"), path_id(request, "waiting")
    new = await json_body(request, NewAnswer)
    run = await context_of(request).client.answer(
        thread, waiting, approve=new.approve, text=new.text, resolve=new.resolve, result=new.result
    )
    return json_reply(run)


async def _wait_for(request: Request, thread: str, id: str, wait: float) -> Run:
    """A gateway that is closing cuts the wait short, and replies with the run as it stands."""
    client = context_of(request).client
    if wait <= BRIEF_SECONDS:
        return await client.get(thread, id, wait=wait)
    return await while_wanted(request, client.get(thread, id, wait=wait)) or await client.get(thread, id)
