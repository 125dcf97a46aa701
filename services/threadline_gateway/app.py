"""The routes, and what every request passes on its way to one."""

import time
from functools import cache

from litestar import Litestar, get
from litestar.config.cors import CORSConfig
from litestar.response.base import ASGIResponse
from litestar.types import Message, Receive, Scope, Send

from threadline.errors import UnavailableError
from threadline_gateway import (
    agents,
    checkpoints,
    console,
    events,
    health,
    memory,
    registries,
    runs,
    schedules,
    threads,
    topics,
    waiting,
    websocket,
)
from threadline_gateway.console.pages import redirect
from threadline_gateway.console.sessions import error_reply, wants_page
from threadline_gateway.context import Request
from threadline_gateway.door import Door
from threadline_gateway.openapi import OPERATIONS, document
from threadline_gateway.protocols import a2a, ag_ui, ai_sdk, mcp, openai
from threadline_gateway.queries import refuse_unknown_parameters
from threadline_gateway.replies import json_reply, problem_reply
from threadline_gateway.roles import needs

MAX_OPEN_REQUESTS = 10_000
TRY_AGAIN_LATER = 1013
EXPOSED_HEADERS = ["*"]

_document = cache(document)


@get("/", opt=needs("run", "approve", "read"))
async def get_index(request: Request) -> ASGIResponse:
    if wants_page(request):
        return redirect("/console")
    routes = [{"method": each.method, "path": each.path, "summary": each.summary} for each in OPERATIONS]
    return json_reply({"name": "Threadline", "routes": routes})


@get("/openapi.json", opt=needs("run", "approve", "read"))
async def get_document() -> ASGIResponse:
    return json_reply(_document())


ROUTES = (
    *runs.ROUTES,
    waiting.list_waiting,
    events.get_events,
    *memory.ROUTES,
    *topics.ROUTES,
    *schedules.ROUTES,
    *agents.ROUTES,
    *registries.ROUTES,
    *health.ROUTES,
    *threads.ROUTES,
    *checkpoints.ROUTES,
    get_document,
    get_index,
)
PROTOCOL_ROUTES = (*ag_ui.ROUTES, *ai_sdk.ROUTES, *openai.ROUTES, *mcp.ROUTES, *a2a.ROUTES)


class App:
    """Stands outside Litestar, whose middleware runs only once a route has matched."""

    def __init__(self, door: Door) -> None:
        self._door = door
        self._metrics = door.metrics
        self._metrics.open_requests.set_function(lambda: len(door.inside))
        origins = door.access.origins
        self.router = Litestar(
            (*ROUTES, *PROTOCOL_ROUTES, websocket.converse, *console.ROUTES),
            guards=[door.guard, refuse_unknown_parameters],
            cors_config=CORSConfig(allow_origins=origins, expose_headers=EXPOSED_HEADERS) if origins else None,
            exception_handlers={Exception: error_reply},
            after_exception=[websocket.note_refusal],
            openapi_config=None,
            logging_config=None,
        )
        for path, handlers in self.router.route_handler_method_map.items():
            if any(method != "OPTIONS" and "roles" not in handler.opt for method, handler in handlers.items()):
                raise TypeError(f"The route {path} must say who may call it: give it `opt=needs(...)` or `opt=OPEN`.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        # Routing sees the path as it was sent, so that %2F stays inside its id. `incoming.path_id` decodes it.
        scope["path"] = scope["raw_path"].decode("ascii")

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                method, route = str(scope.get("method")), scope.get("path_template", "none")
                self._metrics.count(method, route, message["status"], time.perf_counter() - began)
            await send(message)

        if str(scope["type"]) == "websocket":
            send = websocket.explaining_refusal(scope, send)
        with self._door.visit() as context:
            scope["state"] = {"context": context}
            if len(self._door.inside) <= MAX_OPEN_REQUESTS or scope["path"] == "/healthz":
                await self.router(scope, receive, count_and_send)
                return
            full = UnavailableError(f"This gateway has {MAX_OPEN_REQUESTS} requests open, its limit. Try again.")
            if str(scope["type"]) == "websocket":
                await websocket.note_refusal(full, scope)
                await send({"type": "websocket.close", "code": TRY_AGAIN_LATER, "reason": None})
            else:
                reply = problem_reply(None, full).to_asgi_response(None, Request(scope, receive, send))
                await reply(scope, receive, count_and_send)
