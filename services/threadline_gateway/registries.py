"""What is registered on the bus, and whether its service answers now."""

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.client.directory import ListedAgent, ListedProvider, ListedToolbox
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import query
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs


class AgentList(Struct):
    agents: list[ListedAgent]


class ToolboxList(Struct):
    toolboxes: list[ListedToolbox]


class ProviderList(Struct):
    providers: list[ListedProvider]


@get("/v1/agents", opt=needs("run", "read"))
async def list_agents(request: Request) -> ASGIResponse:
    found = await context_of(request).client.agents(capability=query(request, "capability"), tag=query(request, "tag"))
    return json_reply(AgentList(found))


@get("/v1/tools", opt=needs("read"))
async def list_tools(request: Request) -> ASGIResponse:
    return json_reply(ToolboxList(await context_of(request).client.tools()))


# Not /v1/models, where OpenAI's clients expect a list in OpenAI's own form.
@get("/v1/providers", opt=needs("read"))
async def list_providers(request: Request) -> ASGIResponse:
    return json_reply(ProviderList(await context_of(request).client.models()))


ROUTES = (list_agents, list_tools, list_providers)
