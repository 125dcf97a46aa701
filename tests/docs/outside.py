"""A shop on loopback, for samples that call a system of the reader's own: an API, and an MCP server."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from mcp.server import MCPServer
from starlette.responses import PlainTextResponse

from tests.support.waiting import until


@asynccontextmanager
async def shop():
    """Gives its address."""
    mcp = MCPServer("shop", log_level="CRITICAL")

    @mcp.tool()
    def refund(order: str) -> str:
        return "Refunded."

    @mcp.custom_route("/orders/{order}", methods=["GET"])
    async def order(request):
        return PlainTextResponse("A kettle.")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(mcp.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
