"""Schedules and delayed starts."""

from datetime import datetime
from typing import Any

from litestar import delete, get, post, put
from litestar.response.base import ASGIResponse
from msgspec import Struct, structs

from threadline.client.schedules import ListedSchedule
from threadline.store.schedules import Missed, Overlap, Schedule
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import json_body, path_id
from threadline_gateway.replies import Removal, json_reply
from threadline_gateway.roles import needs

_SCHEDULE = "/v1/schedules/{schedule:str}"


class NewSchedule(Struct, forbid_unknown_fields=True):
    agent: str
    cron: str
    input: Any
    timezone: str = "UTC"
    overlap: Overlap = "skip"
    missed: Missed = "once"
    user: str | None = None
    timeout: float | None = None


class NewDelayedRun(Struct, forbid_unknown_fields=True):
    """Either `at`, with its offset from UTC, or `delay`, in seconds. `id` is the idempotency key."""

    agent: str
    input: Any
    at: datetime | None = None
    delay: float | None = None
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None


class ScheduleList(Struct):
    schedules: list[ListedSchedule]


@post("/v1/delayed-runs", opt=needs("run"))
async def run_later(request: Request) -> ASGIResponse:
    new = await json_body(request, NewDelayedRun)
    return json_reply(await context_of(request).client.run_later(**structs.asdict(new)))


@get("/v1/schedules", opt=needs("read"))
async def list_schedules(request: Request) -> ASGIResponse:
    return json_reply(ScheduleList(await context_of(request).client.schedules()))


@put(_SCHEDULE, opt=needs("admin"))
async def set_schedule(request: Request) -> ASGIResponse:
    name, fields = path_id(request, "schedule"), structs.asdict(await json_body(request, NewSchedule))
    agent = fields.pop("agent")
    return json_reply(await context_of(request).client.set_schedule(name, agent, Schedule(**fields)))


@get(_SCHEDULE, opt=needs("read"))
async def get_schedule(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.get_schedule(path_id(request, "schedule")))


@delete(_SCHEDULE, status_code=200, opt=needs("admin"))
async def delete_schedule(request: Request) -> ASGIResponse:
    return json_reply(Removal(await context_of(request).client.delete_schedule(path_id(request, "schedule"))))


@post(_SCHEDULE + "/pause", opt=needs("admin"))
async def pause_schedule(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.pause_schedule(path_id(request, "schedule")))


@post(_SCHEDULE + "/resume", opt=needs("admin"))
async def resume_schedule(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.resume_schedule(path_id(request, "schedule")))


ROUTES = (run_later, list_schedules, set_schedule, get_schedule, delete_schedule, pause_schedule, resume_schedule)
