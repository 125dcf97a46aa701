"""The routes, and what every request passes on its way to one."""

import time

from litestar import Litestar, get
from litestar.datastructures import State
from litestar.response.base import ASGIResponse
from litestar.types import Message, Receive, Scope, Send

from threadline.errors import UnavailableError
from threadline_gateway import agents, events, health, memory, registries, runs, schedules, topics, waiting
from threadline_gateway.access import Access
from threadline_gateway.context import Context, Request
from threadline_gateway.openapi import OPERATIONS
from threadline_gateway.replies import json_reply, problem_reply

MAX_OPEN_REQUESTS = 10_000


@get("/")
async def get_index() -> ASGIResponse:
    routes = [{"method": each.method, "path": each.path, "summary": each.summary} for each in OPERATIONS]
    return json_reply({"name": "Threadline", "routes": routes})


ROUTES = (
    runs.start_run,
    runs.get_run,
    runs.cancel_run,
    runs.pause_run,
    runs.resume_run,
    runs.signal_run,
    runs.answer,
    runs.get_state,
    waiting.list_waiting,
    events.get_events,
    *memory.ROUTES,
    *topics.ROUTES,
    *schedules.ROUTES,
    *agents.ROUTES,
    registries.list_agents,
    registries.list_tools,
    registries.list_providers,
    health.get_health,
    health.get_readiness,
    health.get_metrics,
    get_index,
)


class App:
    """Stands outside Litestar, whose middleware runs only once a route has matched."""

    def __init__(self, context: Context, access: Access) -> None:
        self._access = access
        self._metrics = context.metrics
        self._open_requests = 0
        self._metrics.open_requests.set_function(lambda: self._open_requests)
        self._router = Litestar(
            ROUTES,
            state=State({"context": context}, deep_copy=False),
            exception_handlers={Exception: problem_reply},
            openapi_config=None,
            logging_config=None,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        # Routing sees the path as it was sent, so that %2F stays inside its id. `incoming.path_id` decodes it.
        scope["path"] = scope["raw_path"].decode("ascii")

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                method, route = str(scope.get("method")), scope.get("path_template", "none")
                self._metrics.count(method, route, message["status"], time.perf_counter() - began)
            await send(message)

        self._open_requests += 1
        try:
            if refusal := self._access.objection(scope) or self._overload():
                reply = problem_reply(None, refusal).to_asgi_response(None, Request(scope, receive, send))
                await reply(scope, receive, count_and_send)
            else:
                await self._router(scope, receive, count_and_send)
        finally:
            self._open_requests -= 1

    def _overload(self) -> Exception | None:
        if self._open_requests <= MAX_OPEN_REQUESTS:
            return None
        return UnavailableError(f"This gateway has {MAX_OPEN_REQUESTS} requests open, which is its limit. Try again.")
