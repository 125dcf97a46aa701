"""Names for points in a thread."""

from typing import Annotated

from litestar import delete, get, put
from litestar.response.base import ASGIResponse
from msgspec import Meta, Struct

from threadline.client.checkpoints import Checkpoint
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import json_body, path_id
from threadline_gateway.replies import Removal, json_reply
from threadline_gateway.roles import needs

_CHECKPOINT = "/v1/threads/{thread:str}/checkpoints/{checkpoint:str}"


class NewCheckpoint(Struct, forbid_unknown_fields=True):
    """It names the event `at`, or else the last. A name moves only with `replace`. The body may be left out."""

    at: Annotated[int, Meta(ge=1)] | None = None
    replace: bool = False


class CheckpointList(Struct):
    checkpoints: list[Checkpoint]


@get("/v1/threads/{thread:str}/checkpoints", opt=needs("read"))
async def list_checkpoints(request: Request) -> ASGIResponse:
    return json_reply(CheckpointList(await context_of(request).client.checkpoints(path_id(request, "thread"))))


@put(_CHECKPOINT, opt=needs("admin"))
async def save_checkpoint(request: Request) -> ASGIResponse:
    ids, new = _ids(request), await json_body(request, NewCheckpoint, is_optional=True)
    return json_reply(await context_of(request).client.save_checkpoint(*ids, at=new.at, replace=new.replace))


@get(_CHECKPOINT, opt=needs("read"))
async def get_checkpoint(request: Request) -> ASGIResponse:
    return json_reply(await context_of(request).client.checkpoint(*_ids(request)))


@delete(_CHECKPOINT, status_code=200, opt=needs("admin"))
async def delete_checkpoint(request: Request) -> ASGIResponse:
    return json_reply(Removal(await context_of(request).client.delete_checkpoint(*_ids(request))))


def _ids(request: Request) -> tuple[str, str]:
    return path_id(request, "thread"), path_id(request, "checkpoint")


ROUTES = (list_checkpoints, save_checkpoint, get_checkpoint, delete_checkpoint)
