"""Replies as JSON, and errors as problems (RFC 9457)."""

from http import HTTPStatus

import structlog
from litestar import Response
from litestar.exceptions import HTTPException
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline import errors
from threadline.core.values import encode

log = structlog.get_logger()

PROBLEM_TYPE = "application/problem+json"

# The first match counts, so a subclass comes before its base.
_STATUSES: dict[type[errors.ThreadlineError], int] = {
    errors.TooLargeError: 413,
    errors.InvalidError: 422,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
    errors.NewerFormatError: 503,
    errors.ThreadlineError: 500,
}


class Problem(Struct, frozen=True):
    """`detail` says what happened and what to do next."""

    title: str
    status: int
    detail: str


class Removal(Struct):
    """`found` says whether there was anything to remove."""

    found: bool


def json_reply(value: object, status: int = 200) -> ASGIResponse:
    return ASGIResponse(body=encode(value), status_code=status, media_type="application/json")


def problem_of(error: Exception) -> Problem:
    if isinstance(error, errors.ThreadlineError):
        status, detail = next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), str(error)
    elif isinstance(error, HTTPException) and error.status_code < 500:
        status = error.status_code
        detail = "There is no such route. GET / lists them." if status in (404, 405) else error.detail
    else:
        status, detail = 500, "The gateway failed. Its log says why."
    if status == 500:
        log.error("a request failed", exc_info=error)
    return Problem(HTTPStatus(status).phrase, status, detail)


def headers_for(error: Exception, status: int) -> dict[str, str]:
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status in (429, 503):
        headers.setdefault("retry-after", "1")
    elif status == 401:
        headers["www-authenticate"] = "Bearer"
    return headers


def problem_reply(_: object, error: Exception) -> Response[bytes]:
    problem = problem_of(error)
    headers = headers_for(error, problem.status)
    return Response(encode(problem), status_code=problem.status, media_type=PROBLEM_TYPE, headers=headers)
