"""Publishing, broadcasting and subscribing."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from litestar import delete, get, post, put
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct

from threadline.core.runs import Run
from threadline.topics.audience import Subscription
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import MAX_WAIT_SECONDS, json_body, path_id, query
from threadline_gateway.replies import Removal, json_reply
from threadline_gateway.roles import needs
from threadline_gateway.runs import wait_for

_SUBSCRIBER = "/v1/topics/{topic:str}/subscribers/{agent:str}"


class NewPublication(Struct, forbid_unknown_fields=True):
    """`id` is the idempotency key. With `wait`, the reply comes when every run has ended or one needs a person."""

    message: Any
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None
    timeout: float | None = None
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] | None = None


class SubscriptionList(Struct):
    subscriptions: list[Subscription]


@post("/v1/topics/{topic:str}/messages", opt=needs("run"))
async def publish(request: Request) -> ASGIResponse:
    return await _send(request, context_of(request).client.publish, path_id(request, "topic"))


@post("/v1/capabilities/{capability:str}/messages", opt=needs("run"))
async def broadcast(request: Request) -> ASGIResponse:
    return await _send(request, context_of(request).client.broadcast, path_id(request, "capability"))


@get("/v1/subscriptions", opt=needs("read"))
async def list_subscriptions(request: Request) -> ASGIResponse:
    return json_reply(SubscriptionList(await context_of(request).client.subscriptions(query(request, "topic"))))


@put(_SUBSCRIBER, opt=needs("admin"))
async def subscribe(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.subscribe(path_id(request, "topic"), path_id(request, "agent")))


@delete(_SUBSCRIBER, status_code=200, opt=needs("admin"))
async def unsubscribe(request: Request) -> ASGIResponse:
    found = await context_of(request).client.unsubscribe(path_id(request, "topic"), path_id(request, "agent"))
    return json_reply(Removal(found))


ROUTES = (publish, broadcast, list_subscriptions, subscribe, unsubscribe)


async def _send(request: Request, send: Callable[..., Awaitable[Run]], name: str) -> ASGIResponse:
    new = await json_body(request, NewPublication)
    run = await send(name, new.message, id=new.id, user=new.user, metadata=new.metadata, timeout=new.timeout)
    return json_reply(await wait_for(request, run.thread, run.id, new.wait) if new.wait else run)
