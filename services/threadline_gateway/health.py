"""What an operator's machinery asks: is it alive, is it ready, and what has it counted."""

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline_gateway.context import Request, context_of
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import OPEN, needs


class Health(Struct):
    alive: bool


@get("/healthz", opt=OPEN)
async def get_health() -> ASGIResponse:
    return json_reply(Health(alive=True))


@get("/readyz", opt=OPEN)
async def get_readiness(request: Request) -> ASGIResponse:
    readiness = await context_of(request).readiness.next()
    return json_reply(readiness, 200 if readiness.ready else 503)


@get("/metrics", opt=needs("admin"))
async def get_metrics(request: Request) -> ASGIResponse:
    context_of(request).caller.require_operator()
    text = await context_of(request).metrics.text()
    return ASGIResponse(body=text, media_type="text/plain; version=0.0.4")


ROUTES = (get_health, get_readiness, get_metrics)
