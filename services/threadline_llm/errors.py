"""Why an attempt failed, and whether another could do better."""

import re
from typing import Any, Literal

import msgspec

from threadline.core.values import as_text

Code = Literal[
    "provider_auth",
    "provider_quota",
    "provider_rejected",
    "provider_unavailable",
    "provider_timeout",
    "rate_limited",
    "context_overflow",
    "invalid_reply",
]

_OVERFLOW = re.compile(
    "prompt is too long|exceeds the (available )?context|maximum context length|reduce the length|input token count",
    re.IGNORECASE,
)

# An error inside a stream has no HTTP status, so its type stands in for one.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "data_residency_mismatch": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class ProviderError(Exception):
    """`what` continues a sentence that begins with the provider's name.

    `said` is text from outside, which may echo a key. It stays out of the exception's own text, and so out of
    tracebacks.
    """

    def __init__(self, code: Code, what: str, said: str = "", *, retryable: bool) -> None:
        super().__init__(what)
        self.code = code
        self.what = what
        self.said = said
        self.retryable = retryable
        self.retry_after: float | None = None


def unwrap(body: bytes) -> object:
    """The error in a body, which need not be JSON."""
    try:
        error = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return body.decode(errors="replace")
    if isinstance(error, list) and error:  # Gemini wraps its errors in a list.
        error = error[0]
    return (error.get("error") or error) if isinstance(error, dict) else error


def from_response(status: int, body: bytes) -> ProviderError:
    return _classify(f"answered {status}", status, _as_fields(unwrap(body)))


def from_stream(error: object) -> ProviderError:
    """An error inside a reply whose status was 200."""
    fields = _as_fields(error)
    hints = [str(fields.get(name)) for name in ("status_code", "code", "type")]
    statuses = (int(hint) if re.fullmatch("[45][0-9][0-9]", hint) else _STATUS_OF_TYPE.get(hint) for hint in hints)
    # Responses has a dozen codes for an image that it cannot use.
    otherwise = 400 if "image" in str(fields.get("code")) else 500
    return _classify("reported an error in its reply", next(filter(None, statuses), otherwise), fields)


def _as_fields(error: object) -> dict[str, Any]:
    return error if isinstance(error, dict) else {"message": error}


def _classify(what: str, status: int, fields: dict[str, Any]) -> ProviderError:
    said = as_text(fields.get("message", fields))
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        said += f" ({as_text(metadata['raw'])})"  # OpenRouter keeps the real cause here.
    names = (fields.get("code"), fields.get("type"))

    if status == 402 or "insufficient_quota" in names or "credit balance is too low" in said:
        return ProviderError("provider_quota", what, said, retryable=False)
    if status in (401, 403):
        return ProviderError("provider_auth", what, said, retryable=False)
    if status == 429:
        return ProviderError("rate_limited", what, said, retryable=True)
    if status == 413 or "context_length_exceeded" in names or _OVERFLOW.search(said):
        return ProviderError("context_overflow", what, said, retryable=False)
    if "tool_use_failed" in names:  # Groq blames the request for the model's bad call. Another sample may be good.
        return ProviderError("invalid_reply", what, said, retryable=True)
    if status in (408, 409) or status >= 500:
        return ProviderError("provider_unavailable", what, said, retryable=True)
    return ProviderError("provider_rejected", what, said, retryable=False)
