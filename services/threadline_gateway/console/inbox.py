"""Everything that waits for a person, and answering it, there or in a chat."""

from typing import Any

from litestar import get, post
from litestar.response.base import ASGIResponse

from threadline.client.answers import Deciding
from threadline.client.runs import watching
from threadline.errors import ConflictError, InvalidError, UnavailableError
from threadline_gateway.answering import answer_as
from threadline_gateway.console.forms import Form, read_form
from threadline_gateway.console.pages import done, page
from threadline_gateway.console.questions import answer_in
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import path_id, query
from threadline_gateway.roles import needs
from threadline_gateway.waiting import cursor_after, position_of

PAGE = 25


@get("/console/inbox", opt=needs("approve", "read"))
async def get_inbox(request: Request) -> ASGIResponse:
    context, after, lag = context_of(request), position_of(query(request, "after")), None
    try:
        await context.tables.catch_up(context.client.store)
    except UnavailableError as error:  # An old list is safe to answer from, since the thread judges each answer.
        lag = str(error)
    items, has_more = await context.tables.waiting(context.caller.tenant, after, PAGE)
    return page(request, "inbox.html", items=items, next=cursor_after(items[-1]) if has_more else None, lag=lag)


@post("/console/threads/{thread:str}/answers/{waiting:str}", opt=needs("run", "approve"))
async def answer(request: Request) -> ASGIResponse:
    context, thread, waiting = context_of(request), path_id(request, "thread"), path_id(request, "waiting")
    form = await read_form(request)
    decision = await _decision(context, thread, waiting, form)
    decision["reason"] = form.text("reason") or None
    await answer_as(context, thread, waiting, **decision)
    return done()


async def _decision(context: Context, thread: str, waiting: str, form: Form) -> Deciding:
    match form.text("choice"):
        case "approve" if form.all("arguments"):
            is_edited = form.required("arguments") != form.text("proposed")
            return {"approve": True, "arguments": form.json("arguments", dict[str, Any]) if is_edited else None}
        case "approve" | "deny" as choice:
            return {"approve": choice == "approve"}
        case "retry":
            return {"resolve": "retry"}
        case "fail":
            return {"resolve": "fail"}
        case "result":
            return {"resolve": "result", "result": form.required("result")}
        case "add":
            return {"tokens": form.json("tokens", int), "cost": form.json("cost", float)}
        case "text":
            return {"text": form.required("answer")}
        case "form":
            return {"result": answer_in(form, await _schema(context, thread, waiting))}
    raise InvalidError("Choose an answer with one of the buttons.")


async def _schema(context: Context, thread: str, waiting: str) -> dict[str, Any]:
    async with watching(context.client, thread) as watch:
        found = watch.fold.thread.open_ask(waiting)
    if found is None:
        raise ConflictError("This question no longer waits for an answer.")
    return found[2].schema or {}


ROUTES = (get_inbox, answer)
