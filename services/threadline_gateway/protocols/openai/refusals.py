"""Errors in OpenAI's shape, and when a client may send its request again."""

from typing import Any

from litestar import Response
from litestar.exceptions import HTTPException

from threadline.core.runs import Run
from threadline.core.values import Failure, encode
from threadline_gateway.context import Request
from threadline_gateway.replies import headers_for, problem_of

KEY_HEADER = "idempotency-key"

_TYPES = {401: "authentication_error", 403: "permission_error", 424: "run_error", 429: "rate_limit_error"}
_CODES = {401: "invalid_api_key", 404: "not_found", 409: "conflict", 413: "too_large", 429: "rate_limit_exceeded"}
_CALLERS_FAULTS = ("invalid_input", "blocked")


class Refusal(HTTPException):
    def __init__(self, message: str, code: str, *, param: str | None = None, status: int = 400) -> None:
        super().__init__(detail=message, status_code=status)
        self.code, self.param = code, param


def failure_of(run: Run) -> Refusal | None:
    """Never a 5xx, which every client sends again: the run may have acted before it failed."""
    if run.status not in ("failed", "cancelled"):
        return None
    error = run.error or Failure("cancelled", "The run was cancelled.")
    return Refusal(error.message, error.code, status=400 if error.code in _CALLERS_FAULTS else 424)


def refuse_blind_retry(request: Request) -> None:
    """OpenAI's SDKs send a request again when its reply is lost or late, and give it no key to be known by."""
    if request.headers.get("x-stainless-retry-count", "0") != "0" and not request.headers.get(KEY_HEADER):
        raise Refusal(
            "This is an automatic retry, and it was not run: the first attempt may have started a run that goes on, "
            "and a second would act twice. Send an Idempotency-Key header, with which a retry rejoins the same run.",
            "retry_without_idempotency_key",
        )


def described(error: Exception) -> tuple[int, dict[str, Any]]:
    problem = problem_of(error)
    status = 400 if problem.status == 422 else problem.status
    message, code, param = problem.detail, _CODES.get(status), None
    if isinstance(error, Refusal):
        message, code, param = error.detail, error.code, error.param
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def error_reply(request: Request, error: Exception) -> Response[bytes]:
    status, body = described(error)
    headers = headers_for(error, status)
    is_safe = request.method == "GET" or bool(request.headers.get(KEY_HEADER))
    headers["x-should-retry"] = "true" if is_safe and status in (408, 429, 503) else "false"
    headers |= request.scope["state"].get("run_headers", {})
    return Response(encode(body), status_code=status, media_type="application/json", headers=headers)
