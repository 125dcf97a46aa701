"""Streamable HTTP with no sessions, for clients with a handshake and without.

The SDK's server is not used: it resumes a stream only within a session, which would tie a client to one gateway.
"""

import base64
from contextlib import suppress
from importlib import metadata

from litestar import Router, delete, get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp

from threadline.errors import InvalidError, NotFoundError
from threadline_gateway.context import Request, context_of
from threadline_gateway.protocols import jsonrpc
from threadline_gateway.protocols.jsonrpc import Call, Json, RpcError, result_reply
from threadline_gateway.protocols.mcp.calling import COMPLETE, call_tool, resume_call
from threadline_gateway.protocols.mcp.tools import list_tools
from threadline_gateway.roles import needs

MODERN = "2026-07-28"
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26")
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022

_OWN = "io.modelcontextprotocol/"
_CAPABILITIES: Json = {"capabilities": {"tools": {}}}
_UNCACHED = COMPLETE | {"ttlMs": 0, "cacheScope": "private"}


@post("/", opt=needs("run"))
async def post_mcp(request: Request) -> ASGIApp:
    call = await jsonrpc.read_call(request)
    if call.id is None:
        return ASGIResponse(status_code=202)
    version = _version(request, call)
    is_modern = version == MODERN
    match call.method:
        case "tools/call":
            return await call_tool(request, call, version, is_modern=is_modern)
        case "tools/list":
            tools = await list_tools(context_of(request).client)
            return result_reply(call, {"tools": tools} | (_UNCACHED if is_modern else {}))
        case "server/discover" if is_modern:
            about = {"supportedVersions": [MODERN, *WITH_HANDSHAKE], "_meta": {f"{_OWN}serverInfo": _server()}}
            return result_reply(call, _CAPABILITIES | _UNCACHED | about)
        case "initialize" if not is_modern:
            wanted = call.params.get("protocolVersion")
            agreed = wanted if wanted in WITH_HANDSHAKE else WITH_HANDSHAKE[0]
            return result_reply(call, _CAPABILITIES | {"protocolVersion": agreed, "serverInfo": _server()})
        case "ping" if not is_modern:
            return result_reply(call, {})
    unknown = f"There is no method {call.method!r}. This server has only tools."
    raise RpcError(jsonrpc.METHOD_NOT_FOUND, unknown, status=404 if is_modern else 200)


@get("/", opt=needs("run"))
async def resume_mcp(request: Request) -> ASGIApp:
    if not (last_event_id := request.headers.get("last-event-id")):
        return _only_post()
    try:
        return await resume_call(request, last_event_id)
    except (InvalidError, NotFoundError) as error:
        raise RpcError(jsonrpc.INVALID_REQUEST, str(error), status=400) from None


@delete("/", status_code=405, opt=needs("run"))
async def end_mcp_session() -> ASGIResponse:
    return _only_post()


def _only_post() -> ASGIResponse:
    return ASGIResponse(status_code=405, headers={"allow": "POST"})


def _server() -> Json:
    return {"name": "threadline", "version": metadata.version("threadline")}


def _version(request: Request, call: Call) -> str:
    """A proxy may route or permit by the headers of a modern request, so they must agree with its body."""
    meta = call.params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    stated, sent = meta.get(f"{_OWN}protocolVersion"), request.headers.get("mcp-protocol-version")
    if stated is None and (sent is None or sent in WITH_HANDSHAKE or call.method == "initialize"):
        return sent if sent in WITH_HANDSHAKE else WITH_HANDSHAKE[-1]
    if stated is not None and stated != sent:
        raise RpcError(HEADER_MISMATCH, "The header MCP-Protocol-Version does not match `_meta`.", status=400)
    if sent != MODERN:
        data = {"supported": [MODERN, *WITH_HANDSHAKE], "requested": sent}
        raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version.", status=400, data=data)
    if stated is None or f"{_OWN}clientCapabilities" not in meta:
        lack = f"`_meta` must hold {_OWN}protocolVersion and {_OWN}clientCapabilities."
        raise RpcError(jsonrpc.INVALID_PARAMS, lack, status=400)
    is_name_wrong = call.method == "tools/call" and _header(request, "mcp-name") != call.params.get("name")
    if _header(request, "mcp-method") != call.method or is_name_wrong:
        raise RpcError(HEADER_MISMATCH, "The headers Mcp-Method and Mcp-Name must match the body.", status=400)
    return MODERN


def _header(request: Request, name: str) -> str | None:
    value = request.headers.get(name)
    if value and value.startswith("=?base64?") and value.endswith("?="):
        with suppress(ValueError):
            return base64.b64decode(value[9:-2], validate=True).decode()
    return value


ROUTES = (
    Router(
        "/mcp",
        route_handlers=[post_mcp, resume_mcp, end_mcp_session],
        exception_handlers={Exception: jsonrpc.failure_reply},
    ),
)
