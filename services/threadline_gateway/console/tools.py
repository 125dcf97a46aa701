"""The page of toolboxes, MCP servers and their tools."""

import asyncio
from collections import defaultdict

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import structs

from threadline.core.catalogue import own_toolbox
from threadline_gateway.console.pages import page
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import query
from threadline_gateway.roles import needs


@get("/console/tools", opt=needs("read"))
async def list_tools(request: Request) -> ASGIResponse:
    client, wanted = context_of(request).client, (query(request, "q") or "").strip()
    boxes, agents = await asyncio.gather(client.tools(), client.store.registry.agents(client.tenant))
    users: dict[str, list[str]] = defaultdict(list)
    for agent in agents:
        for name in {*agent.toolboxes, own_toolbox(agent.name)}:
            users[name].append(agent.name)
    found, folded = [], wanted.casefold()
    for box in sorted(boxes, key=lambda box: box.online and not box.problem):
        if folded in box.name.casefold():
            found.append(box)
        elif tools := tuple(tool for tool in box.tools if folded in f"{tool.name}\n{tool.description}".casefold()):
            found.append(structs.replace(box, tools=tools))
    return page(request, "tools.html", boxes=found, total=len(boxes), users=users, wanted=wanted)


ROUTES = (list_tools,)
