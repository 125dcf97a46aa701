"""An agent's section whose `type` is a pattern, as that pattern."""

from typing import Any

from threadline import patterns
from threadline.config.document import Document, Place
from threadline.config.sections import AgentConfig
from threadline.config.team_keys import PATTERN_KEYS, ConnectionConfig, TeamKeys
from threadline.errors import SetupError
from threadline.patterns.wiring import WiringError
from threadline.runnable import Flow

SHARED_KEYS = (
    *("description", "input", "output", "model", "params", "budget", "on_busy", "plugins", "guardrails", "state"),
    *("version", "tags", "capabilities", "requires", "topics", "schedules"),
)
"""Those that a pattern may have, as a model agent does."""

_ASK_NO_MODEL = ("chain", "parallel", "graph")

PATTERNS_OWN_KEYS = TeamKeys.model_fields.keys() - {"agents", "handoffs"}

_REQUIRED = ("sequence", "fan_out", "agents", "generator", "evaluator", "nodes")


def check_keys(section: AgentConfig, document: Document, place: Place) -> None:
    """A key that would have no effect is a mistake: most often, `type` was forgotten."""
    own = PATTERN_KEYS.get(section.type, ())
    allowed = {*own, *SHARED_KEYS} if own else AgentConfig.model_fields.keys() - PATTERNS_OWN_KEYS
    if section.type in _ASK_NO_MODEL:
        allowed -= {"model", "params"}
    for key, field in AgentConfig.model_fields.items():
        if key != "type" and key not in allowed and getattr(section, key) != field.default:
            kinds = " or ".join(f"`type: {kind}`" for kind, keys in PATTERN_KEYS.items() if key in keys)
            mend = f"It goes with {kinds}." if key in PATTERNS_OWN_KEYS else "Move it to an agent that this one calls."
            raise document.mistake((*place, key), f"{key!r} has no effect on `type: {section.type}`. {mend}")
    for key in own:
        if key in _REQUIRED and not getattr(section, key):
            raise document.mistake((*place, key), f"`type: {section.type}` needs {key!r}. Add it.")


def pattern_of(section: AgentConfig, document: Document, place: Place) -> Flow[Any, Any]:
    arguments = {key: getattr(section, key) for key in PATTERN_KEYS[section.type]}
    try:
        if "connections" in arguments:
            arguments["connections"] = [_connection(*each) for each in enumerate(section.connections)]
        pattern: Flow[Any, Any] = getattr(patterns, section.type)(**arguments)
    except SetupError as error:
        raise document.mistake((*place, *(error.place if isinstance(error, WiringError) else ())), str(error)) from None
    return pattern


def _connection(index: int, section: ConnectionConfig) -> patterns.Connection:
    try:
        when = None if section.when is None else patterns.When(**section.when.model_dump(exclude_none=True))
    except SetupError as error:
        raise WiringError(str(error), "connections", index, "when") from None
    return patterns.Connection(section.source, section.target, when=when, otherwise=section.otherwise)
