"""Which parameters each generation of Claude takes in Anthropic Messages."""

import re
from functools import lru_cache
from typing import NamedTuple

from threadline.core.messages import Prompt
from threadline_llm.wire import params
from threadline_llm.wire.params import Json

DEFAULT_MAX_TOKENS = 8192
"""The format requires a limit. A model that thinks gets more."""

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 20000, "max": 20000}

_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class Model(NamedTuple):
    version: tuple[int, int]
    """(0, 0) for another vendor's model behind the same format."""
    binds_thinking: bool = False
    """Its thinking is valid only after the very instruction, tools and messages that came before it."""
    always_thinks: bool = False

    @property
    def is_claude(self) -> bool:
        return self.version > (0, 0)


@lru_cache(maxsize=256)
def identify(name: str) -> Model:
    if not (found := _NAME.search(name)):
        return Model((0, 0))
    version, is_frontier = (int(found[2]), int(found[3] or 0)), found[1] in ("fable", "mythos")
    binds = version >= ((5, 1) if is_frontier else (5, 5))
    return Model(version, binds, binds or is_frontier)


def options_for(model: Model, prompt: Prompt, stream: bool, may_begin_thinking: bool) -> Json:
    options = params.options_of(prompt, stream)
    limit = params.take_limit(options)
    level = params.take_reasoning(options) or options.get("reasoning_effort")
    options.pop("reasoning_effort", None)
    if stop := options.pop("stop", None):
        options["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if level:
        _set_thinking(options, model, level)

    kind = _kind_of(options.get("thinking"))
    if kind == "enabled" and not may_begin_thinking and model.is_claude:
        kind = options["thinking"] = None
    if model.binds_thinking and kind in (None, "adaptive"):
        # Otherwise a changed instruction, tool list or history would fail every later call on the thread.
        binding = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        params.merge(options, "thinking", binding)
    if kind == "enabled":
        budget = options["thinking"].get("budget_tokens", 0)
        # Thinking counts against the limit, which must therefore be the larger.
        limit = limit if limit and limit > budget else budget + (limit or DEFAULT_MAX_TOKENS)
    thinks = kind in ("enabled", "adaptive")
    if model.version >= (4, 7) or (thinks and model.is_claude):
        params.drop_sampling(options)
    options["max_tokens"] = limit or DEFAULT_MAX_TOKENS * (4 if thinks or model.version >= (5, 0) else 1)
    _set_tool_choice(options, may_force=not (model.always_thinks or kind == "enabled"))
    return params.without_nulls(options)


def hold_to(options: Json, cap: int) -> None:
    """A budget for thinking must lie below the limit, and leave room for the answer."""
    options["max_tokens"] = min(options["max_tokens"], cap)
    if _kind_of(options.get("thinking")) == "enabled":
        params.merge(options, "thinking", {"budget_tokens": min(options["thinking"].get("budget_tokens", 0), cap // 2)})
        if options["thinking"]["budget_tokens"] < BUDGETS["minimal"]:
            del options["thinking"]


def takes_earlier_thinking(model: Model, options: Json) -> bool:
    """A model that binds thinking can be told to drop what no longer fits only while it thinks."""
    return not model.binds_thinking or _kind_of(options.get("thinking")) == "adaptive"


def _kind_of(thinking: object) -> str | None:
    return thinking.get("type") if isinstance(thinking, dict) else None


def _set_thinking(options: Json, model: Model, level: str) -> None:
    if level in ("off", "none") and not model.always_thinks:
        options.setdefault("thinking", {"type": "disabled"})
    elif model.version >= (4, 6):
        options.setdefault("thinking", {"type": "adaptive"})
        params.merge(options, "output_config", {"effort": "low" if level in ("off", "none", "minimal") else level})
    else:
        budget = max(int(level), BUDGETS["minimal"]) if level.isdecimal() else BUDGETS.get(level, BUDGETS["medium"])
        options.setdefault("thinking", {"type": "enabled", "budget_tokens": budget})


def _set_tool_choice(options: Json, *, may_force: bool) -> None:
    choice = options.get("tool_choice")
    if isinstance(choice, str):
        choice = {"type": _CHOICES.get(choice, choice)}
    if _kind_of(choice) in ("any", "tool") and not may_force:
        choice = {"type": "auto"}
    if options.pop("parallel_tool_calls", None) is False and _kind_of(choice) != "none":
        choice = {"type": "auto", **(choice or {}), "disable_parallel_tool_use": True}
    options["tool_choice"] = choice
