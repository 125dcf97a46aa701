"""What an error from the SDK means: above all, whether the server may have acted."""

import logging
from typing import NamedTuple

import httpx2
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import CONNECTION_CLOSED

from threadline.core.steps import UNKNOWN_OUTCOME
from threadline.errors import ThreadlineError, TooLargeError
from threadline_tools.servers.web import MAX_REPLY_BYTES, UNREACHABLE, OversizedError, Receipt, explain

UNAVAILABLE = "server_unavailable"
"""The failure code for a request that the server certainly did not act on."""

_UNREADABLE = ("Failed to parse", "Unexpected content type", "server answered a request with 202")
"""How the SDK begins the errors that it makes up, in the server's name, for a reply that it cannot read."""


class Fault(NamedTuple):
    code: str
    text: str
    """Follows the server's name. It may quote the server, and so hold a secret."""
    is_stale: bool = False
    """Nothing ran, and a new connection may do better."""


def in_request(error: Exception, what: str, receipt: Receipt, has_session: bool) -> Fault:
    status = receipt.status
    if status is not None and receipt.was_turned_away:
        # The specification says 404 for a session that has ended, and many servers say 400.
        is_stale = status == UNREACHABLE or (has_session and status in (400, 404))
        # Without sessions, those two carry ordinary errors.
        if is_stale or status not in (400, 404):
            return Fault(UNAVAILABLE, f"did not take {what}. {explain(status)}", is_stale)
    if isinstance(error, TooLargeError):
        return Fault("too_large", f"could not answer {what}. {error}")
    if status is not None and status >= 500:
        return Fault(UNKNOWN_OUTCOME, f"answered {what} with HTTP {status}.")
    if not isinstance(error, MCPError) or error.message.startswith(_UNREADABLE):
        return Fault(UNKNOWN_OUTCOME, f"answered {what} with something unreadable ({type(error).__name__}).")
    if isinstance(error.__cause__, OversizedError) or error.message.startswith("SSE stream failed"):
        return Fault(UNKNOWN_OUTCOME, f"answered {what} with more than the limit of {MAX_REPLY_BYTES} bytes.")
    if _is_loss(error):
        return Fault(UNKNOWN_OUTCOME, f"stopped, or its connection broke, before it answered {what}.")
    return Fault("tool_error", f"refused {what}: {error.message}")


def in_handshake(error: BaseException, receipt: Receipt, seconds: float) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case ThreadlineError():
            return str(error)
        case TimeoutError():
            return f"It did not answer the handshake within {seconds:g} s. Check its entry under mcp.servers."
        case httpx2.HTTPStatusError():
            return explain(error.response.status_code)
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return explain(UNREACHABLE)
        case _ if receipt.status is not None and not 200 <= receipt.status < 300:
            return explain(receipt.status)
        case MCPError() if _is_loss(error):
            return "It exited or hung up during the handshake. Check its entry under mcp.servers."
    return f"{type(error).__name__}: {str(error).rstrip('.')}. Check its entry under mcp.servers."


def _is_loss(error: MCPError) -> bool:
    """A server that is shutting down says so itself, under a code that others use for any error."""
    is_farewell = (error.code, error.message) == (CONNECTION_CLOSED, "Connection closed")
    return is_farewell or isinstance(error, ConnectionClosedError)


def mute_quotations() -> None:
    """The SDK logs addresses, and output that it cannot parse. Either may hold a secret, so only the place is kept."""
    for transport in ("stdio", "sse", "streamable_http"):
        logging.getLogger(f"mcp.client.{transport}").addFilter(_only_the_place)


def _only_the_place(record: logging.LogRecord) -> bool:
    kind = record.exc_info[0] if record.exc_info else None
    record.msg, record.args = "the MCP SDK met %s in %s", (kind.__name__ if kind else "a fault", record.funcName)
    record.exc_info = None
    return record.levelno >= logging.WARNING
