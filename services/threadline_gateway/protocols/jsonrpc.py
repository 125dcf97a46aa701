"""JSON-RPC 2.0 over HTTP, one call to a request, as MCP and A2A use it."""

import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec
from litestar import Response
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.core.values import encode
from threadline.errors import InvalidError, ThreadlineError, TooLargeError
from threadline_gateway.context import Request
from threadline_gateway.incoming import converted, json_body
from threadline_gateway.replies import headers_for, json_reply, problem_of
from threadline_gateway.sse import frame

T = TypeVar("T")
Json = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
MAX_ID_CHARACTERS = 256


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 200, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.status, self.data = code, status, data


class Call(Struct):
    """With no `id`, it is a notification."""

    jsonrpc: str
    method: str
    id: str | int | None = None
    params: Json = {}

    def read(self, form: type[T]) -> T:
        return converted(self.params, form, f"The params of {self.method} are not valid")


async def read_call(request: Request) -> Call:
    try:
        call = msgspec.convert(await json_body(request, object), Call)
    except TooLargeError:
        raise
    except InvalidError as error:
        raise RpcError(PARSE_ERROR, str(error), status=400) from None
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Send one JSON-RPC request: {str(error)[:300]}.", status=400) from None
    if call.jsonrpc != "2.0" or max(len(str(call.id)), len(call.method)) > MAX_ID_CHARACTERS:
        flaw = f'`jsonrpc` must be "2.0", and `id` and `method` at most {MAX_ID_CHARACTERS} characters.'
        raise RpcError(INVALID_REQUEST, flaw, status=400)
    request.scope["state"]["call_id"] = call.id
    return call


def success(id: str | int | None, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def result_reply(call: Call, result: Json) -> ASGIResponse:
    return json_reply(success(call.id, result))


def failure(id: str | int | None, error: Exception) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": _described(error)[1]}


def failure_reply(request: Request, error: Exception) -> Response[bytes]:
    status, described = _described(error)
    body = encode({"jsonrpc": "2.0", "id": request.scope["state"].get("call_id"), "error": described})
    return Response(body, status_code=status, media_type="application/json", headers=headers_for(error, status))


def _described(error: Exception) -> tuple[int, Json]:
    """What JSON-RPC has no code for keeps its HTTP status, which is then also its code."""
    if isinstance(error, RpcError):
        return error.status, {"code": error.code, "message": str(error)} | ({"data": error.data} if error.data else {})
    problem = problem_of(error)
    if problem.status in (404, 409, 422):
        return 200, {"code": INVALID_PARAMS, "message": problem.detail}
    code = INTERNAL_ERROR if problem.status >= 500 else problem.status
    return problem.status, {"code": code, "message": problem.detail}


async def or_failure(id: str | int | None, frames: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """In a stream, the status line has long been sent."""
    try:
        async with aclosing(frames):
            async for data in frames:
                yield data
    except ThreadlineError as error:
        yield frame(failure(id, error))


def pack(value: object) -> str:
    """A token that tells any gateway where a caller was. It grants nothing, so it is not signed."""
    return base64.urlsafe_b64encode(encode(value)).rstrip(b"=").decode()


def unpack(token: str, form: type[T]) -> T | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token + "=="), type=form)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
