"""Chatting with an agent. The page is drawn from the log, and a stream then redraws the blocks that change."""

import math
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.parse import urlencode

from litestar import get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp

from threadline.calls import Delta
from threadline.client.directory import list_agents
from threadline.client.feed import Committed, Feed
from threadline.core.thread import Address
from threadline.errors import NotFoundError, ThreadlineError, UnavailableError
from threadline.forms import fields_of
from threadline.postgres import listings
from threadline_gateway.console.forms import read_form
from threadline_gateway.console.pages import done, page, redirect, render
from threadline_gateway.console.transcript import Block, Transcript, block_id
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import path_id, query, whole_number
from threadline_gateway.replies import problem_of
from threadline_gateway.roles import needs
from threadline_gateway.sse import event_stream, frame

RECENT_THREADS = 8
FRAME_SECONDS = 0.06
REST_FACTOR = 10
"""A stream rests this many times as long as its last frame took to draw, so a long answer cannot hog the gateway."""


@get("/console/chat", opt=needs("run"))
async def choose_agent(request: Request) -> ASGIResponse:
    context = context_of(request)
    if agent := query(request, "agent"):
        return redirect(f"/console/chat/chat-{context.client.store.bus.unique()}?{urlencode({'agent': agent})}")
    recent: list[listings.ThreadSummary] = []
    if context.caller.may("read"):
        with suppress(UnavailableError):  # Chat needs no Postgres.
            recent, _ = await listings.list_threads(context.tables, context.caller.tenant, limit=RECENT_THREADS)
    return page(request, "chat_start.html", agents=await context.client.agents(), recent=recent)


@get("/console/chat/{thread:str}", opt=needs("run"))
async def get_chat(request: Request) -> ASGIResponse:
    client, transcript = context_of(request).client, Transcript(path_id(request, "thread"))
    async for commit, _ in client.store.log.read(Address(client.tenant, transcript.thread)):
        transcript.read(commit)
    if not (name := transcript.agent or query(request, "agent")):
        raise NotFoundError(f"There is no thread {transcript.thread!r}.")
    agent = next(iter(await list_agents(client.store, client.tenant, name=name)), None)
    if agent is None and transcript.agent is None:
        raise NotFoundError(await client.store.registry.explain_unknown(name, client.tenant))
    fields = list(fields_of(agent.input_schema)) if agent else []
    return page(request, "chat.html", transcript=transcript, name=name, agent=agent, fields=fields)


@post("/console/chat/{thread:str}/messages", opt=needs("run"))
async def send_message(request: Request) -> ASGIResponse:
    """Replies with the message as a block, which the log may not have for as long as no worker is up."""
    form, thread = await read_form(request), path_id(request, "thread")
    input = form.required("message")
    run = await context_of(request).client.run(
        form.text("agent"), input, thread=thread, id=form.text("id") or None, user=form.text("user") or None, wait=0
    )
    block = Block(block_id(run.id, "input"), "input", status="queued", value=input)
    return page(request, "chat_changes.html", blocks=[block], transcript=None)


@post("/console/chat/{thread:str}/stop", opt=needs("run"))
async def stop_run(request: Request) -> ASGIResponse:
    await context_of(request).client.cancel(path_id(request, "thread"), (await read_form(request)).required("run"))
    return done()


@get("/console/chat/{thread:str}/changes", opt=needs("run"))
async def follow_chat(request: Request) -> ASGIApp:
    transcript = Transcript(path_id(request, "thread"), whole_number("after", query(request, "after") or "0"))
    return event_stream(request, _frames(request, transcript))


async def _frames(request: Request, transcript: Transcript) -> AsyncGenerator[bytes, None]:
    client = context_of(request).client
    try:
        async with Feed(client.store, Address(client.tenant, transcript.thread), "*") as feed:
            async for committed in feed.catch_up():
                transcript.read(committed.commit)
            has_news, due = True, 0.0
            while True:
                if has_news and (began := time.monotonic()) >= due:
                    html = render(request, "chat_changes.html", blocks=transcript.take_changes(), transcript=transcript)
                    has_news, due = False, began + max(FRAME_SECONDS, (time.monotonic() - began) * REST_FACTOR)
                    yield frame({"html": html, "after": transcript.position})
                async for item in feed.next(max(due - time.monotonic(), 0.001) if has_news else math.inf):
                    has_news = True
                    if isinstance(item, Delta):
                        transcript.hear(item)
                    elif isinstance(item, Committed):
                        transcript.read(item.commit)
    except ThreadlineError as error:  # The status line has long been sent.
        yield frame({"problem": problem_of(error).detail})


ROUTES = (choose_agent, get_chat, send_message, stop_run, follow_chat)
