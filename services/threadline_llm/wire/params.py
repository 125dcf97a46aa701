"""A request's parameters: the neutral ones, which each format translates, and the rest, which pass through."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from threadline.core.messages import Prompt

Json = dict[str, Any]

SAMPLING = ("temperature", "top_p", "top_k")

# The thread is the only source of the conversation and the tools, under any format's name for them.
_RESERVED = frozenset(
    {"model", "messages", "input", "system", "instructions", "tools", "functions"}
    | {"previous_response_id", "conversation", "prompt"}
)
_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_LEVELS = {"false": "off", "none": "off", "0": "off", "true": "medium", "on": "medium"}
# By how a model's name begins, the most tokens that it writes. The first match holds.
_LONGEST_REPLIES = (
    (re.compile(r"gpt-3|gpt-4(-turbo|-\d{4}-|o-2024-05)"), 4096),
    (re.compile(r"(chat)?gpt-4o|gpt-[\d.]+-chat|gpt-chat"), 16_384),
    (re.compile(r"gpt-4\.1"), 32_768),
    (re.compile(r"o[134]($|-(?!mini|preview))|o[34]-mini"), 100_000),
    (re.compile(r"gpt-5"), 128_000),
    (re.compile(r"gemini-(2\.5|3|flash|pro-latest)"), 65_536),
)
_GPT = re.compile(r"(?:chat)?gpt-(\d)(?:\.(\d+))?")


def options_of(prompt: Prompt, stream: bool) -> Json:
    options: Json = {"stream": stream}
    for name, value in prompt.params.items():
        if name not in _RESERVED:
            options[name] = value
    if not prompt.tools:
        options.pop("tool_choice", None)
        options.pop("parallel_tool_calls", None)
    return options


def take_limit(options: Json) -> Any:
    """Removes the limit on the reply's tokens, under whichever name it has."""
    limits = [options.pop(name, None) for name in _LIMITS]
    return limits[0] or limits[1] or limits[2]


def reply_limit(prompt: Prompt, model: str) -> float | None:
    """The prompt's own limit, else the model's."""
    if given := [limit for name in _LIMITS if isinstance(limit := prompt.params.get(name), int | float) and limit > 0]:
        return max(given)
    name = model.rpartition("/")[2]
    return next((limit for names, limit in _LONGEST_REPLIES if names.match(name)), None)


def merged(own: Json, later: Json) -> Json:
    """A later limit on the reply's length stands, whichever name each has."""
    replaced = _LIMITS if later.keys() & _LIMITS else ()
    return {name: value for name, value in own.items() if name not in replaced} | later


def capped(prompt: Prompt, model: str, cap: int | None) -> Prompt:
    """Under the name that the user chose, since a server may know only one."""
    if cap is None:
        return prompt
    usual = "max_completion_tokens" if (gpt_version(model) or (0, 0)) >= (5, 0) else "max_tokens"
    names = [name for name in _LIMITS if name in prompt.params] or [usual]
    return replace(prompt, params=prompt.params | dict.fromkeys(names, cap))


def take_reasoning(options: Json) -> str | None:
    """Removes the level of reasoning: `off`, `low` and so on. A mapping is the provider's own form, and stays."""
    if options.get("reasoning") is None or isinstance(options["reasoning"], dict):
        return None
    level = str(options.pop("reasoning")).lower()  # YAML reads a bare `off` as false.
    return None if level == "auto" else _LEVELS.get(level, level)


def merge(options: Json, name: str, fields: Json) -> None:
    """Adds to a nested option, and leaves the prompt's own copy of it alone."""
    given = options.get(name)
    options[name] = {**given, **fields} if isinstance(given, dict) else fields


def drop_sampling(options: Json) -> None:
    for name in SAMPLING:
        options.pop(name, None)


def without_nulls(options: Json) -> Json:
    return {name: value for name, value in options.items() if value is not None}


@lru_cache(maxsize=256)
def gpt_version(model: str) -> tuple[int, int] | None:
    """None for a model that is not OpenAI's. The o-series takes the parameters that GPT-5 does."""
    if found := _GPT.match(model):
        return int(found[1]), int(found[2] or 0)
    return (5, 0) if re.match(r"o\d", model) else None


def fit_to_gpt(options: Json, model: str, effort: str | None) -> str | None:
    """Removes what this model of OpenAI's would refuse, and gives the nearest effort that it takes."""
    version = gpt_version(model)
    if version is None:
        return effort
    if version < (5, 0):
        return None
    if version == (5, 0) and effort == "none":
        effort = "low"
    if effort != "none":
        drop_sampling(options)
    return effort
