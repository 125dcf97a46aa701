"""What a workflow catches and raises. Class, code, `retryable` and cause all cross the bus, as a `Failure`."""

import os
from typing import ClassVar

from threadline.core.children import MAX_CAUSES, bounded
from threadline.core.values import Failure
from threadline.errors import ThreadlineError

MAX_MESSAGE_CHARACTERS = 8000


class AgentError(ThreadlineError):
    """A step or an agent failed. `retryable` says that the same call may succeed, and that making it again is safe."""

    kind: ClassVar[str] = "processing"

    def __init__(self, message: str, *, code: str | None = None, retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.kind
        self.retryable = retryable


class InitializationError(AgentError):
    """It could not begin: its input, its state or its set-up is wrong."""

    kind = "initialization"


class ProcessingError(AgentError):
    """It began, and went wrong or was refused."""


class CapabilityError(AgentError):
    """There is no such agent or tool, or none that can do what was asked."""

    kind = "capability"


class ResourceError(AgentError):
    """A provider, a budget or another limit stood in the way."""

    kind = "resource"


class AgentTimeoutError(AgentError):
    """Time ran out."""

    kind = "timeout"


_CODES: dict[type[AgentError], str] = {
    InitializationError: "invalid_input invalid_state invalid_arguments provider_setup provider_auth",
    CapabilityError: "not_found agent_stopped unknown_tool",
    ResourceError: "budget_exhausted unknown_price busy circuit_open context_overflow lost provider_quota "
    "provider_unavailable rate_limited too_deep too_large too_many_steps",
    AgentTimeoutError: "expired provider_timeout",
    ProcessingError: "",
}
_BY_KIND = {each.kind: each for each in _CODES}
_BY_CODE = _BY_KIND | {code: each for each, codes in _CODES.items() for code in codes.split()}


def error_of(failure: Failure) -> AgentError:
    kind = _BY_KIND.get(failure.kind or "") or _BY_CODE.get(failure.code, ProcessingError)
    error = kind(failure.message, code=failure.code, retryable=failure.retryable)
    error.__cause__ = None if failure.cause is None else error_of(failure.cause)
    return error


def failure_of(error: BaseException) -> Failure:
    return bounded(_failure(error, 4 * MAX_CAUSES))


def as_agent_error(error: Exception) -> AgentError:
    """As a caller would see it, had it crossed the bus."""
    return error if isinstance(error, AgentError) else error_of(failure_of(error))


def recordable(error: BaseException, ours: type[Exception]) -> str:
    """An error's text as valid Unicode, with no secret in it. Unless it is one of `ours`, its class comes first."""
    from threadline.config.redaction import redact, secrets_in

    text = str(error) if isinstance(error, ours) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return redact(text.encode(errors="replace").decode(), secrets_in(os.environ))


def _failure(error: BaseException, depth: int) -> Failure:
    cause = _failure(error.__cause__, depth - 1) if error.__cause__ is not None and depth else None
    message = recordable(error, AgentError)[:MAX_MESSAGE_CHARACTERS]
    if not isinstance(error, AgentError):
        return Failure("processing", message, cause=cause)
    kind = None if _BY_CODE.get(error.code, ProcessingError).kind == error.kind else error.kind
    return Failure(str(error.code), message, bool(error.retryable), kind, cause)
