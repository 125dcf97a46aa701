"""An agent's section of the config, as an `Agent`."""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadline import stop
from threadline.agents import Agent
from threadline.config.document import Document, Place
from threadline.config.files import suggest
from threadline.config.patterns import PATTERNS_OWN_KEYS, SHARED_KEYS, check_keys, pattern_of
from threadline.config.redaction import redact, secrets_in
from threadline.config.sections import AgentConfig, StopConfig
from threadline.core.loop.compaction import Compaction
from threadline.core.spending import Budget
from threadline.errors import SetupError
from threadline.memory.options import Memory
from threadline.plugins import PatternGuardrail, Plugin
from threadline.plugins.registry import factory_of, plugin_names
from threadline.store.schedules import Schedule

_CONDITIONS = {
    "tool_called": stop.ToolCalled,
    "text_matches": stop.TextMatches,
    "looping": stop.Looping,
    "consecutive_errors": stop.ConsecutiveErrors,
    "max_rounds": stop.MaxRounds,
    "max_tokens": stop.MaxTokens,
    "timeout": stop.Timeout,
}


def declared(name: str, section: AgentConfig, document: Document) -> Agent:
    """A model agent or a pattern. The names of other agents in it stay names, which `links` checks."""
    place, fields = ("agents", name), section.model_dump()
    check_keys(section, document, place)
    for key, kind in (("budget", Budget), ("compaction", Compaction), ("memory", Memory)):
        with _at(document, *place, key):
            if (given := fields[key]) is not None:
                fields[key] = kind(**{option: value for option, value in given.items() if value is not None})
            elif key != "budget":
                fields[key] = False
    for index, options in enumerate(fields["guardrails"]):
        with _at(document, *place, "guardrails", index):
            given = {option: value for option, value in options.items() if value is not None}
            fields["guardrails"][index] = PatternGuardrail(**given)
    fields["plugins"] = [
        _plugin(document, (*place, "plugins", index), *next(iter(entry.items())))
        for index, entry in enumerate(section.plugins)
    ]
    fields["schedules"] = {key: Schedule(**each) for key, each in fields["schedules"].items()}
    fields["stop"] = None if section.stop is None else _condition(document, (*place, "stop"), section.stop)
    if section.type != "agent":
        pattern = pattern_of(section, document, place)
        with _at(document, *place):
            return pattern.named(name, **{key: fields[key] for key in SHARED_KEYS if fields[key] is not None})
    with _at(document, *place):
        return Agent(name, **{key: value for key, value in fields.items() if key not in PATTERNS_OWN_KEYS})


def _plugin(document: Document, place: Place, name: str, options: dict[str, Any]) -> Plugin:
    with _at(document, *place):
        if (factory := factory_of(name)) is None:
            raise SetupError(f"There is no plugin {name!r:.70}. {suggest(name, plugin_names())}")
        parameters = inspect.signature(factory).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        for key in (key for key in options if key not in parameters):
            mend = suggest(key, parameters) if parameters else "It takes none."
            raise document.mistake((*place, name, key), f"The plugin {name} has no option {key!r:.40}. {mend}")
    with _at(document, *place):
        for key, parameter in parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if key not in options and parameter.default is parameter.empty and not is_variadic:
                raise SetupError(f"The plugin {name} needs the option {key!r}.")
        if not isinstance(plugin := factory(**options), Plugin):
            raise SetupError(f"What is registered as {name} gave {type(plugin).__name__}, not a Plugin.")
        return plugin


def _condition(document: Document, place: Place, section: StopConfig) -> stop.Condition:
    parts: list[stop.Condition] = []
    for key, kind in _CONDITIONS.items():
        if (value := getattr(section, key)) is not None:
            with _at(document, *place, key):
                parts.append(kind(value))
    for key, group in (("any", stop.AnyOf), ("all", stop.AllOf)):
        if members := getattr(section, key):
            parts.append(group(*(_condition(document, (*place, key, at), each) for at, each in enumerate(members))))
    if not parts:
        raise document.mistake(place, "There is no stop condition here. Give one, such as `max_rounds: 10`.")
    return stop.AnyOf(*parts) if len(parts) > 1 else parts[0]


@contextmanager
def _at(document: Document, *place: str | int) -> Iterator[None]:
    """A plugin's factory is the user's code, and may raise anything."""
    try:
        yield
    except Exception as error:
        said = str(error) if isinstance(error, SetupError | ValueError) else f"{type(error).__name__}: {error}"
        said = redact(said, secrets_in(os.environ))[:500]
        raise document.mistake(place, said if said.endswith((".", "?")) else f"{said}.") from None
