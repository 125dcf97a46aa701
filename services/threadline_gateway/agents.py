"""One agent, made or changed at run time, and pipelines of those that are registered."""

from typing import Any

from litestar import delete, get, post, put
from litestar.response.base import ASGIResponse
from msgspec import Struct, structs

from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import json_body, path_id
from threadline_gateway.replies import Removal, json_reply
from threadline_gateway.roles import needs

_AGENT = "/v1/agents/{agent:str}"


class NewAgent(Struct, forbid_unknown_fields=True):
    """`definition` has the keys of an agent in threadline.yaml."""

    definition: dict[str, Any]


class PipelineSearch(Struct, forbid_unknown_fields=True):
    """`input` and `output` are JSON Schemas, and `through` lists capabilities in order."""

    input: dict[str, Any] = {}
    output: dict[str, Any] = {}
    through: list[str] = []


class Pipeline(Struct):
    agents: list[str]


@get(_AGENT, opt=needs("run", "read"))
async def get_agent(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.get_agent(path_id(request, "agent")))


@put(_AGENT, opt=needs("admin"))
async def set_agent(request: Request) -> ASGIResponse:
    name, new = path_id(request, "agent"), await json_body(request, NewAgent)
    return json_reply(await context_of(request).client.set_agent(name, new.definition))


@delete(_AGENT, status_code=200, opt=needs("admin"))
async def delete_agent(request: Request) -> ASGIResponse:
    return json_reply(Removal(await context_of(request).client.delete_agent(path_id(request, "agent"))))


@post(_AGENT + "/stop", opt=needs("admin"))
async def stop_agent(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.stop_agent(path_id(request, "agent")))


@post(_AGENT + "/start", opt=needs("admin"))
async def start_agent(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.start_agent(path_id(request, "agent")))


@post("/v1/pipelines/search", opt=needs("run", "read"))
async def find_pipeline(request: Request) -> ASGIResponse:
    wanted = await json_body(request, PipelineSearch)
    return json_reply(Pipeline(await context_of(request).client.find_pipeline(**structs.asdict(wanted))))


ROUTES = (get_agent, set_agent, delete_agent, stop_agent, start_agent, find_pipeline)
