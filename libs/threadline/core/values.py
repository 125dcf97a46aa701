"""The base of every stored record, and the bounds on what users may put in one."""

import hashlib
import re
from typing import Any

import msgspec

from threadline.errors import InvalidError

MAX_VALUE_BYTES = 8 * 1024 * 1024
"""The most JSON in one request or one step's result."""

MAX_DEPTH = 32
"""How deeply an input, metadata or a tool's arguments may nest."""

MAX_NAME_BYTES = 256
"""The longest id of a tenant, agent, thread, run or user, in UTF-8."""

DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
"""A number that is written as text, as a `Decimal` is."""

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

encode = msgspec.json.Encoder().encode


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Stored as JSON without the fields that hold their default, so a default is part of the format.

    An unknown field is refused. In a command it is a misspelling, and in a commit it is a feature of a newer version:
    ignoring either would do something other than what was meant.
    """


class Failure(Record, frozen=True):
    """Why a run, a step or a command did not succeed. `code` is for programs and `message` for people."""

    code: str
    message: str
    retryable: bool = False
    kind: str | None = None
    """The class of a workflow's error, where `code` does not tell it."""
    cause: "Failure | None" = None


def digest(value: object) -> str:
    """128 bits that identify a JSON value, as hex."""
    return hashlib.sha256(encode(value)).hexdigest()[:32]


def as_json(value: object) -> Any:
    """The value as it would come back from the log."""
    return msgspec.json.decode(encode(value))


def as_text(value: object) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def check_name(what: str, name: str) -> None:
    if not isinstance(name, str) or not name:
        raise InvalidError(f"The {what} must be a string that is not empty.")
    if _UNPRINTABLE.search(name):
        raise InvalidError(f"The {what} must not hold control characters.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidError(f"The {what} is longer than the limit of {MAX_NAME_BYTES} bytes.")


def check_depth(what: str, value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise InvalidError(f"The {what} nests deeper than the limit of {MAX_DEPTH} levels.")
