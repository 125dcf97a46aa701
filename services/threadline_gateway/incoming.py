"""Reading the parts of a request. Litestar's own parsing would coerce, and take `"approve": "1"` for a yes."""

import asyncio
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, cast
from urllib.parse import unquote

import msgspec
from litestar.exceptions import ClientException

from threadline.core.values import MAX_DEPTH, MAX_VALUE_BYTES, check_name
from threadline.errors import InvalidError, TooLargeError
from threadline_gateway.context import Request

T = TypeVar("T")

BODY_SECONDS = 60
MAX_WAIT_SECONDS = 3600

_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")


def path_id(request: Request, name: str) -> str:
    try:
        id = unquote(request.path_params[name], errors="strict")
    except UnicodeError:
        raise InvalidError(f"The {name} id in the path must be UTF-8, percent-encoded.") from None
    check_name(f"{name} id", id)
    return id


def query(request: Request, name: str) -> str | None:
    value: str | None = request.query_params.get(name)
    return value


def whole_number(name: str, text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise InvalidError(f"`{name}` must be a whole number of at most 18 digits.")
    return int(text)


def moment(request: Request, name: str) -> float | None:
    if not (given := query(request, name)):
        return None
    with suppress(ValueError):
        return float(given)
    with suppress(ValueError):
        # A + that was not percent-encoded arrives as a space.
        if (time := datetime.fromisoformat(re.sub(r" (?=\d\d:\d\d$)", "+", given))).tzinfo is not None:
            return time.timestamp()
    raise InvalidError(f"`{name}` must be a Unix time, or a time with its zone, such as 2030-01-31T09:00:00Z.")


def flag(request: Request, name: str) -> bool:
    if (given := query(request, name)) not in (None, "true", "false"):
        raise InvalidError(f"`{name}` must be true or false.")
    return given == "true"


def page_size(request: Request, default: int, maximum: int) -> int:
    limit = whole_number("limit", query(request, "limit") or str(default))
    if not 1 <= limit <= maximum:
        raise InvalidError(f"`limit` must be from 1 to {maximum}.")
    return limit


def wait_seconds(given: str | float | None) -> float:
    try:
        if 0 <= (seconds := float(given or 0)) <= MAX_WAIT_SECONDS:
            return seconds
    except ValueError:
        pass
    raise InvalidError(f"`wait` must be a number of seconds from 0 to {MAX_WAIT_SECONDS}.")


async def json_body(request: Request, form: type[T], *, is_optional: bool = False) -> T:
    body = await raw_body(request)
    return decoded(b"{}" if is_optional and not body else body, form)


def decoded(data: bytes | bytearray | str, form: type[T], what: str = "body") -> T:
    try:
        return msgspec.json.decode(data, type=form)
    except msgspec.ValidationError as error:
        if form is object:  # Only a number can be out of its range.
            raise InvalidError(f"{str(error)[:300]}.") from None
        fields = ", ".join(field.encode_name for field in msgspec.structs.fields(cast(Any, form)))
        raise InvalidError(f"{str(error)[:300]}. The {what} is an object, and its fields are: {fields}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidError(f"The {what} must be JSON, in UTF-8. {error}.") from None
    except RecursionError:
        raise InvalidError(f"The {what} nests deeper than the limit of {MAX_DEPTH} levels.") from None


def converted(value: object, form: type[T], complaint: str) -> T:
    """A part of a body that has been decoded already."""
    try:
        return msgspec.convert(value, form)
    except msgspec.ValidationError as error:
        raise InvalidError(f"{complaint}: {str(error)[:300]}.") from None


async def raw_body(request: Request) -> bytearray:
    body = bytearray()
    # A declared length is refused before anything is read, so a client that asked whether to go on sends nothing.
    _check_size(request.content_length or 0)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await request.receive())["type"] == "http.request":
                body += message["body"]
                _check_size(len(body))
                if not message["more_body"]:
                    return body
    except TimeoutError:
        raise ClientException(f"The body did not arrive within {BODY_SECONDS} s.", status_code=408) from None
    raise ClientException("The connection closed before the body ended.")


def _check_size(size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise TooLargeError(f"The body is over the limit of {MAX_VALUE_BYTES} bytes. Send less at once.")
