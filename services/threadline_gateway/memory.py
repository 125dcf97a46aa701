"""The memories of a thread, a user or an agent."""

from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import delete, get, post, put
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.errors import InvalidError, NotFoundError
from threadline.memory.memories import Memories
from threadline.memory.options import SCOPE_KINDS
from threadline.memory.requests import DEFAULT_PAGE, DEFAULT_RESULTS, MAX_PAGE, PastRun
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import json_body, page_size, path_id, query
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs

_SCOPE = "/v1/memory/{kind:str}/{owner:str}"
_ENTRY = _SCOPE + "/entries/{key:str}"


class NewMemory(Struct, forbid_unknown_fields=True):
    """It lasts `ttl` seconds or, with none, an hour if it is `short_term`. `id` is the idempotency key."""

    value: Any
    ttl: float | None = None
    short_term: bool = False
    id: str | None = None


class MemorySearch(Struct, forbid_unknown_fields=True):
    text: str
    limit: int = DEFAULT_RESULTS


class Forgetting(Struct):
    """`found` says whether there was such a memory."""

    found: bool


class PastRuns(Struct):
    """Best first."""

    runs: list[PastRun]


@put(_ENTRY, opt=needs("admin"))
async def remember(request: Request) -> ASGIResponse:
    memories, key, new = _memories(request), path_id(request, "key"), await json_body(request, NewMemory)
    return json_reply(await memories.remember(key, new.value, ttl=new.ttl, short_term=new.short_term, id=new.id))


@get(_ENTRY, opt=needs("read"))
async def recall(request: Request) -> ASGIResponse:
    key = path_id(request, "key")
    if (entry := await _memories(request).recall(key)) is None:
        raise NotFoundError(f"There is no memory {key!r}. It may have expired.")
    return json_reply(entry)


@delete(_ENTRY, status_code=200, opt=needs("admin"))
async def forget(request: Request) -> ASGIResponse:
    return json_reply(Forgetting(await _memories(request).forget(path_id(request, "key"), id=query(request, "id"))))


@get(_SCOPE + "/entries", opt=needs("read"))
async def list_memories(request: Request) -> ASGIResponse:
    try:
        pattern = msgspec.json.decode(query(request, "pattern") or "null")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise InvalidError('`pattern` must be JSON, such as {"size": "M"}, percent-encoded.') from None
    prefix, after = query(request, "prefix") or "", query(request, "after") or None
    limit = page_size(request, DEFAULT_PAGE, MAX_PAGE)
    return json_reply(await _memories(request).query(prefix=prefix, pattern=pattern, after=after, limit=limit))


# With POST, what a customer said stays out of the URLs that proxies log.
@post(_SCOPE + "/search", opt=needs("read"))
async def search(request: Request) -> ASGIResponse:
    memories, wanted = _memories(request), await json_body(request, MemorySearch)
    return json_reply(await memories.search(wanted.text, limit=wanted.limit))


@post(_SCOPE + "/conversations/search", opt=needs("read"))
async def search_conversations(request: Request) -> ASGIResponse:
    memories, wanted = _memories(request), await json_body(request, MemorySearch)
    return json_reply(PastRuns(await memories.search_conversations(wanted.text, limit=wanted.limit)))


ROUTES = (remember, recall, forget, list_memories, search, search_conversations)


def _memories(request: Request) -> Memories:
    if (scope := unquote(request.path_params["kind"])) not in SCOPE_KINDS:
        raise NotFoundError(f"A memory's scope is one of: {', '.join(SCOPE_KINDS)}.")
    return context_of(request).client.memory(**{scope: path_id(request, "owner")})
