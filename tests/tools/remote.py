"""A server made with the `mcp` SDK, on loopback and in the test's own loop, behind a front that checks a token."""

import asyncio
import socket
from contextlib import nullcontext
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.resolve import ListRoots, Resolve
from mcp_types import ListRootsResult
from starlette.datastructures import Headers
from starlette.responses import Response

from tests.support.waiting import until

TOKEN = "tok-open-sesame"
CURRENT, PREVIOUS = "2026-07-28", "2025-11-25"
KINDS = ("current", "previous", "sse")
"""Streamable HTTP in each revision, and the SSE transport."""


class Remote:
    def __init__(self, kind, **options):
        self.kind = kind
        self.port = 0
        self.payments = []
        self.release = asyncio.Event()
        self.answer_call = None
        """A response that the front gives to calls, in the server's place."""
        self._options = options

    def entry(self, **entry):
        url = f"http://127.0.0.1:{self.port}/{'sse' if self.kind == 'sse' else 'mcp'}"
        return {"url": url, "bearer_token": TOKEN, **entry}

    async def start(self):
        """On the port that it had before, with no memory of sessions."""
        shop = self._shop()
        self._app = shop.sse_app() if self.kind == "sse" else shop.streamable_http_app(**self._options)
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(self._front, interface="asgi3", log_config=None))
        self._server.capture_signals = nullcontext
        self._serving = asyncio.create_task(self._server.serve([listener]))
        await until(lambda: self._server.started)

    async def crash(self):
        for listener in self._server.servers:
            listener.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        for task in self._server.server_state.tasks:
            task.cancel()
        self._server.should_exit = True
        await self._serving

    async def _front(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if headers.get("authorization") != f"Bearer {TOKEN}":
                app = Response(f"Rejected {headers.get('authorization')}", 401)
            elif self.kind == "previous" and headers.get("mcp-protocol-version") == CURRENT:
                app = Response(status_code=400)
            elif self.answer_call and headers.get("mcp-method") == "tools/call":
                app = self.answer_call
        await app(scope, receive, send)

    def _shop(self):
        shop = MCPServer("shop", log_level="CRITICAL")

        @shop.tool()
        async def pay(amount: int, wait: bool = False) -> str:
            self.payments.append(amount)
            if wait:
                await self.release.wait()
            return "paid"

        @shop.tool()
        async def about(ctx: Context) -> str:
            return f"{ctx.protocol_version} {ctx.headers['x-team']}"

        @shop.tool()
        async def folders(roots: Annotated[ListRootsResult, Resolve(lambda: ListRoots())]) -> str:
            return " ".join(f"{root.name}={root.uri}" for root in roots.roots)

        @shop.tool()
        async def count(to: int, ctx: Context) -> str:
            for number in range(1, to + 1):
                await ctx.report_progress(number, to, f"using {TOKEN}")
            await self.release.wait()
            return "counted"

        @shop.tool()
        async def grow(ctx: Context) -> str:
            shop.add_tool(lambda: "new", name="sprout")
            await (ctx.notify_tools_changed() if self.kind == "current" else ctx.session.send_tool_list_changed())
            return "grown"

        @shop.tool(structured_output=False)
        async def dump(mebibytes: int) -> str:
            return "x" * (mebibytes << 20)

        @shop.prompt()
        def greet(name: str) -> str:
            return f"Greet {name}."

        @shop.resource("order://{id}")
        def order(id: str) -> str:
            return f"Order {id}"

        return shop
