"""A server's paged lists, read whole."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from mcp import MCPError
from mcp.shared.exceptions import SessionNotFoundError
from mcp_types import METHOD_NOT_FOUND, PaginatedResult

from threadline.errors import TooLargeError

MAX_PAGES = 100

Page = TypeVar("Page", bound=PaginatedResult)
Item = TypeVar("Item")


async def read_all(
    read: Callable[..., Awaitable[Page]],
    items: Callable[[Page], Sequence[Item]],
    limit: int,
    *,
    is_promised: bool = False,
) -> list[Item]:
    """A server that does not know the method has none, unless its capabilities promised some."""
    found: list[Item] = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = await read(cursor=cursor)
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND or is_promised or found or isinstance(error, SessionNotFoundError):
                raise
            return []
        found += items(page)
        if len(found) > limit:
            break
        if not (cursor := page.next_cursor):
            return found
    raise TooLargeError(f"Its list is over the limit of {limit} entries or {MAX_PAGES} pages.")
