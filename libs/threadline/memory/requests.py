"""What is asked of the memory service, with its bounds, and what it replies. None of it is stored."""

from typing import Any

import msgspec

from threadline.core.values import Failure, Record, check_depth, check_name, encode
from threadline.errors import InvalidError, TooLargeError
from threadline.memory.options import ScopeKind

SHORT_TERM_SECONDS = 3600.0
MAX_TTL_SECONDS = 100 * 365 * 86400
MAX_MEMORY_BYTES = 32 * 1024
"""The most JSON in one value or pattern."""
MAX_WRITE = 1000
MAX_PAGE, DEFAULT_PAGE = 200, 50
MAX_RESULTS, DEFAULT_RESULTS = 50, 5
MAX_QUERY_CHARACTERS = 2000

ANSWER_SECONDS = 5.0
"""How long the service works on one request. What it has done by then is not lost to the next try."""


class Scope(Record, frozen=True):
    """Whose memories: those of the thread, user or agent `owner`, within a tenant."""

    tenant: str
    kind: ScopeKind
    owner: str

    def check(self) -> None:
        check_name("tenant", self.tenant)
        check_name(self.kind, self.owner)


class Remember(Record, frozen=True, tag="remember"):
    """Stores every value under its key, or none. `id` is the idempotency key."""

    id: str
    values: dict[str, Any]
    ttl: float | None = None

    def check(self) -> None:
        check_name("id", self.id)
        if not 1 <= len(self.values) <= MAX_WRITE:
            raise InvalidError(f"One write holds from 1 to {MAX_WRITE} memories.")
        for key, value in self.values.items():
            check_name("key", key)
            _check_json("value", value)
        if self.ttl is not None and not (type(self.ttl) in (int, float) and 0 < self.ttl <= MAX_TTL_SECONDS):
            raise InvalidError("`ttl` must be a number of seconds, above 0 and at most 100 years.")


class Forget(Record, frozen=True, tag="forget"):
    id: str
    key: str

    def check(self) -> None:
        check_name("id", self.id)
        check_name("key", self.key)


class Recall(Record, frozen=True, tag="recall"):
    key: str

    def check(self) -> None:
        check_name("key", self.key)


class Query(Record, frozen=True, tag="query"):
    """The memories, by key, whose key begins with `prefix` and whose value contains `pattern`."""

    prefix: str = ""
    pattern: Any = None
    after: str | None = None
    limit: int = DEFAULT_PAGE

    def check(self) -> None:
        if self.prefix != "":
            check_name("prefix", self.prefix)
        if self.after is not None:
            check_name("key in `after`", self.after)
        _check_json("pattern", self.pattern)
        _check_limit(self.limit, MAX_PAGE)


class Search(Record, frozen=True, tag="search"):
    text: str
    limit: int = DEFAULT_RESULTS

    def check(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip() or len(self.text) > MAX_QUERY_CHARACTERS:
            raise InvalidError(f"What to search for must be text of 1 to {MAX_QUERY_CHARACTERS} characters.")
        _check_json("text", self.text)
        _check_limit(self.limit, MAX_RESULTS)


class SearchConversations(Search, frozen=True, tag="search_conversations"):
    pass


Operation = Remember | Forget | Recall | Query | Search | SearchConversations


class MemoryRequest(Record, frozen=True):
    scope: Scope
    operation: Operation
    thread: str | None = None
    """The thread whose run asks, if one does."""


class MemoryEntry(msgspec.Struct, frozen=True):
    """One memory. Times are in seconds since the Unix epoch."""

    key: str
    value: Any
    updated_at: float
    expires_at: float | None


class MemoryPage(msgspec.Struct, frozen=True):
    """By key. Unless `next` is null, pass it as `after` for more."""

    memories: list[MemoryEntry]
    next: str | None


class MemoryMatches(msgspec.Struct, frozen=True):
    """Best first. `note` says why meaning was left out of the search, or of part of it."""

    memories: list[MemoryEntry]
    note: str | None


class PastRun(msgspec.Struct, frozen=True):
    """A run that completed. Long texts are cut to the part that matched."""

    thread: str
    run: str
    agent: str
    at: float
    input: str
    output: str


class MemoryReply(Record, frozen=True, forbid_unknown_fields=False):
    """Holds `error`, or else the fields that its operation has."""

    memories: list[MemoryEntry] = []
    next: str | None = None
    note: str | None = None
    found: bool = False
    runs: list[PastRun] = []
    error: Failure | None = None


def _check_json(what: str, value: object) -> None:
    check_depth(what, value)
    try:
        size = len(encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"The {what} must be JSON, in valid Unicode: {error}.") from None
    if size > MAX_MEMORY_BYTES:
        raise TooLargeError(f"The {what} is {size} bytes of JSON, over the limit of {MAX_MEMORY_BYTES}. Split it.")


def _check_limit(limit: int, most: int) -> None:
    if type(limit) is not int or not 1 <= limit <= most:
        raise InvalidError(f"`limit` must be a whole number from 1 to {most}.")
