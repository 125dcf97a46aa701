"""A thread as it was just after one of its events, and forking or exporting it from there."""

import re
from itertools import islice
from typing import Any, NamedTuple

from litestar import get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp

from threadline.core import events as ev
from threadline.core.messages import Message, Prompt
from threadline.core.steps import CallModel, Generate, Summarise
from threadline.core.values import encode
from threadline.errors import InvalidError
from threadline.past.recording import Recording
from threadline_gateway.console.forms import read_form
from threadline_gateway.console.pages import HEADERS, page, redirect
from threadline_gateway.console.threads import about, passed
from threadline_gateway.console.wording import segment
from threadline_gateway.context import Request, context_of
from threadline_gateway.downloads import download
from threadline_gateway.incoming import path_id, query, whole_number
from threadline_gateway.roles import needs

VIEWS = ("conversation", "state", "request", "event")
NEIGHBOURS = 15
MAX_MESSAGES = 200


class ModelRequest(NamedTuple):
    event: int
    digest: str | None
    """None for a workflow's call, which is recorded whole."""
    prompt: Prompt
    messages: list[Message]


@get("/console/threads/{thread:str}/events", opt=needs("read"))
async def get_moment(request: Request) -> ASGIResponse:
    recording, at = await _place(request)
    if (view := query(request, "view") or VIEWS[0]) not in VIEWS:
        raise InvalidError(f"`view` must be one of {', '.join(VIEWS)}.")
    visible = recording if context_of(request).caller.may("admin") else passed(recording)
    first = max(min(at - 1 - NEIGHBOURS // 2, recording.last - NEIGHBOURS), 0)
    return page(
        request,
        "moment.html",
        **about(recording),
        entry=visible.entry(at),
        neighbours=[(each, _gist(each.event)) for each in islice(visible.entries(), first, first + NEIGHBOURS)],
        type_of=ev.type_of,
        views=VIEWS,
        view=view,
        there=recording.at(at) if view in ("conversation", "state") else None,
        sent=_last_request(recording, at) if view == "request" else None,
        max_messages=MAX_MESSAGES,
    )


@post("/console/threads/{thread:str}/forks", opt=needs("admin"))
async def fork(request: Request) -> ASGIResponse:
    form = await read_form(request)
    run = await context_of(request).client.fork(
        path_id(request, "thread"),
        whole_number("at", form.text("at")),
        message=form.text("message") or None,
        result=form.text("result") or None,
        state=form.json("state", dict[str, Any]),
        allow_effects=form.text("allow_effects") == "true",
        wait=0,
    )
    return redirect(f"/console/chat/{segment(run.thread)}?agent={segment(run.agent)}")


@get("/console/threads/{thread:str}/moment", opt=needs("admin"))
async def export_moment(request: Request) -> ASGIResponse:
    recording, at = await _place(request)
    thread, there, sent = recording.address.thread, recording.at(at), _last_request(recording, at)
    moment = {
        "thread": thread,
        "event": at,
        "messages": there.messages,
        "state": there.state,
        "request": sent and sent._asdict(),
        "events": [entry.as_dict() for entry in islice(recording.entries(), at)],
    }
    return ASGIResponse(body=encode(moment), media_type="application/json", headers=_saved_as(thread, f"-{at}.json"))


@get("/console/threads/{thread:str}/archive", opt=needs("admin"))
async def export_archive(request: Request) -> ASGIApp:
    lines = context_of(request).client.export(thread := path_id(request, "thread"))
    return await download(request, lines, _saved_as(thread, ".jsonl"))


async def _place(request: Request) -> tuple[Recording, int]:
    recording = await context_of(request).client.recording(path_id(request, "thread"))
    return recording, recording.entry(whole_number("at", query(request, "at") or str(recording.last))).id


def _last_request(recording: Recording, at: int) -> ModelRequest | None:
    """That of the call which this event is part of, or else of the last call before it."""
    here, calls = recording.entry(at).event, {}
    for entry in islice(recording.entries(), at):
        match entry.event:
            case ev.StepStarted(effect=CallModel() | Summarise() | Generate() as call) as started:
                calls[started.run, started.step] = entry.id, None if isinstance(call, Generate) else call.digest
    if not calls:
        return None
    own = calls.get((here.run, here.step)) if isinstance(here, ev.StepEvent) else None
    event, digest = own or max(calls.values())
    return ModelRequest(event, digest, *recording.request(event))


def _gist(event: ev.Event) -> str:
    match event:
        case ev.StepStarted(effect=part) | ev.StepCompleted(result=part):
            names = (getattr(part, name, None) for name in ("tool", "agent", "phase", "name"))
            return f"{part.__struct_config__.tag} {next(filter(None, names), '')}"
        case ev.StepFailed() | ev.StepSkipped() | ev.RunFailed() | ev.CommandRejected():
            return event.error.code
    return ""


def _saved_as(thread: str, ending: str) -> dict[str, str]:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", thread)[:100]
    return {**HEADERS, "content-disposition": f'attachment; filename="{name}{ending}"'}


ROUTES = (get_moment, fork, export_moment, export_archive)
