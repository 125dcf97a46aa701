"""How a call's end is put to the model."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import pydantic_core

from threadline.core.messages import Text
from threadline.core.steps import CANNOT_TELL, UNKNOWN_OUTCOME, CallTool, Fetch, Reconcile, ToolOutput
from threadline.core.values import Failure

Outcome = ToolOutput | Failure

MAX_MESSAGE_CHARACTERS = 8000
"""The longest error that a model is shown."""


class Unsent(NamedTuple):
    """A request that never reached a live MCP session, so that another may take it."""

    failure: Failure


def output(value: object) -> Outcome:
    """A string as it is, and anything else as JSON."""
    try:
        return ToolOutput((Text(well_formed(value if isinstance(value, str) else _as_json(value))),))
    except Exception as error:
        return failure(
            "invalid_result",
            f"The tool ran, but its result, of type {type(value).__name__}, cannot be written as JSON: {error}",
        )


def _as_json(value: object) -> str:
    try:
        return pydantic_core.to_json(value, inf_nan_mode="strings", fallback=msgspec.to_builtins).decode()
    except pydantic_core.PydanticSerializationError:
        # Slower, but it lets lone surrogates through.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_as_builtins)


def _as_builtins(value: object) -> object:
    return pydantic_core.to_jsonable_python(value, fallback=msgspec.to_builtins)


def well_formed(text: str) -> str:
    """A plain string that UTF-8 can hold: a lone surrogate becomes U+FFFD."""
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def failure(code: str, message: str) -> Failure:
    if len(message) > MAX_MESSAGE_CHARACTERS:
        message = f"{message[:MAX_MESSAGE_CHARACTERS]} [cut from {len(message)} characters]"
    return Failure(code, well_formed(message))


def unknown_tool(name: str, known: Iterable[str]) -> Failure:
    return failure("unknown_tool", f"There is no tool {name[:100]!r}. The tools are: {', '.join(known) or 'none'}.")


def timed_out(request: CallTool | Reconcile | Fetch, message: str) -> Failure:
    """Work that is given up may have had its effect already. That matters only if it must not be repeated."""
    in_doubt = isinstance(request, CallTool) and not request.idempotent
    return failure(UNKNOWN_OUTCOME if in_doubt else "timeout", message)


def cannot_tell(reason: str) -> Failure:
    return failure(CANNOT_TELL, reason)


def no_longer_idempotent(tool: str) -> Failure:
    """For a call that was recorded as safe to repeat. It holds no ticket, and would be repeated if it were lost."""
    return failure(
        "tool_changed",
        f"{tool} is no longer declared safe to repeat, so this attempt did not run. "
        "An earlier attempt, if there was one, may have. A new run can call it.",
    )
