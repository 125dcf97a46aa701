"""Side effects in a fork. One that its source had is answered from the record, and a new one waits for a person."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import Any

from threadline.core import events as ev
from threadline.core.options import Deed, Guard
from threadline.core.steps import UNKNOWN_OUTCOME, CallTool, Compute, Patch, ToolOutput, ToolSpec, Value
from threadline.core.values import DECIMAL, Failure, digest, encode

MAX_DEEDS = 20_000
MAX_RESULT_BYTES_FOR_A_CHILD = 128 * 1024
"""Each child keeps its own copy of the guard."""

EXACT_DIGITS = 15
"""A float tells apart any two numbers of this many digits."""

MAX_DEFAULTS = 8

CAUTION = "This thread is a fork, and the effect would be real."

Outcome = ToolOutput | Value | Failure


def name_of(toolbox: str | None, tool: str, arguments: Any) -> str:
    """The same for the same call, whatever the order of its keys, and whether it says 49, 49.0 or "49.00"."""
    return digest((toolbox, tool, _plain(arguments)))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, str) and DECIMAL.fullmatch(value) and len(value) <= EXACT_DIGITS:
        value = float(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return [_plain(each) for each in value] if isinstance(value, list) else value


def of_effect(effect: object) -> str | None:
    """By the tool's name alone: two agents that share a function each have it in a toolbox of their own."""
    if isinstance(effect, CallTool):
        return None if effect.read_only else name_of("", effect.tool, effect.arguments)
    return name_of(None, effect.name, effect.digest) if isinstance(effect, Compute) else None


def collect(events: Iterable[ev.Event]) -> dict[str, list[Deed]]:
    """Those of one thread. The outcome is the one that hooks passed."""
    begun: dict[tuple[str, str], tuple[str, Deed]] = {}
    patches: dict[tuple[str, str], Patch] = {}
    for event in events:
        if isinstance(event, ev.StepStarted) and (name := of_effect(event.effect)):
            begun[event.run, event.step] = name, Deed(event.step)
        elif isinstance(event, ev.StepHeld) and isinstance(event.result, ToolOutput):
            patches[event.run, event.step] = event.result.patch
        elif isinstance(event, ev.StepCompleted | ev.StepFailed) and (key := (event.run, event.step)) in begun:
            outcome = event.outcome
            if isinstance(outcome, ToolOutput) and key in patches:
                outcome = ToolOutput(outcome.parts, patches[key])
            if isinstance(outcome, Failure) and outcome.code == "invalid_arguments":
                del begun[key]  # It was refused before it ran.
            elif isinstance(outcome, ToolOutput | Value):
                begun[key] = begun[key][0], Deed(event.step, result=outcome)
            elif isinstance(outcome, Failure):
                begun[key] = begun[key][0], Deed(event.step, error=outcome)
    done = defaultdict(list)
    for name, deed in begun.values():
        done[name].append(deed)
    return done


def recall(guard: Guard, effect: CallTool | Compute, step: str) -> Outcome | None:
    """How this very call ended in the source: at the same step if it was made there, else the last time."""
    if not (deeds := guard.done.get(of_effect(effect) or "")):
        return None
    deed = next((each for each in deeds if each.step == step), deeds[-1])
    doubt = "The thread that this one was forked from made this call, so it was not made again. Its result is not here."
    return deed.result or deed.error or Failure(UNKNOWN_OUTCOME, doubt)


def recall_call(guard: Guard, spec: ToolSpec, arguments: dict[str, Any], step: str) -> Outcome | None:
    """An argument that is left out is the same as its default. That is tried for the first `MAX_DEFAULTS` of them."""
    described = spec.parameters.get("properties")
    defaults = {
        name: each["default"]
        for name, each in (described.items() if isinstance(described, dict) else ())
        if isinstance(each, dict) and "default" in each
    }
    optional = [name for name in defaults if _plain(arguments.get(name, defaults[name])) == _plain(defaults[name])]
    for count in range(MAX_DEFAULTS + 1):
        for flipped in combinations(optional[:MAX_DEFAULTS], count):
            spelt = {name: value for name, value in arguments.items() if name not in flipped}
            spelt |= {name: defaults[name] for name in flipped if name not in arguments}
            if outcome := recall(guard, CallTool("", spec.name, spelt), step):
                return outcome
    return None


def for_a_child(guard: Guard | None) -> Guard | None:
    """With as many of the results as there is room for, the smallest first."""
    if guard is None:
        return None
    room, done = MAX_RESULT_BYTES_FOR_A_CHILD, {}
    for size, name in sorted((len(encode(deeds)), name) for name, deeds in guard.done.items()):
        room -= size
        done[name] = guard.done[name] if room >= 0 else (Deed(""),)
    return Guard(done, guard.allow_effects)
