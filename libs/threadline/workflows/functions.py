"""`ctx.step`: a plain function, run in the worker that owns the thread."""

import copy
import inspect
import typing
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from threadline.boundaries import ANYTHING, Boundary
from threadline.core import asking, deeds
from threadline.core import events as ev
from threadline.core.commands import check_seconds
from threadline.core.draft import Draft
from threadline.core.options import Guard
from threadline.core.run_state import RunState
from threadline.core.steps import Compute, Decision, Value
from threadline.core.values import Failure, check_name
from threadline.errors import InvalidError
from threadline.failures import ProcessingError, failure_of
from threadline.plugins.calling import call, within
from threadline.tools import ToolContext
from threadline.tools.declaration import tool_within
from threadline.tools.signature import is_context, underlying
from threadline.workflows.replay import Replay, Request
from threadline.workflows.requests import checked, fingerprint, value_of

DEFAULT_TIMEOUT = 300.0


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Those that can be read. One that names a local or a type that is not imported counts as absent."""
    code = inspect.unwrap(underlying(function))
    hints: dict[str, Any] = {}
    for name, hint in getattr(code, "__annotations__", {}).items():
        holder = type("Holder", (), {"__annotations__": {name: hint}})
        try:
            hints |= typing.get_type_hints(holder, getattr(code, "__globals__", {}), {}, include_extras=True)
        except (NameError, AttributeError, SyntaxError, TypeError):
            continue
    return hints


def contexts_in(hints: dict[str, Any]) -> list[str]:
    return [name for name, hint in hints.items() if is_context(hint)]


def refuse_tool(function: object) -> None:
    """It can be called as a plain function, but would then run with no approval and no ticket."""
    if tool := tool_within(function):
        raise ProcessingError(f"{tool.name} is a tool. Call it with ctx.tool.")


async def compute(
    replay: Replay,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    *,
    name: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    output: Any = None,
    harmless: bool = False,
    read_only: bool = False,
) -> Any:
    refuse_tool(function)
    if not callable(function):
        if isinstance(function, Coroutine):
            function.close()
        raise ProcessingError("ctx.step takes a function and its arguments, as in ctx.step(fetch, url).")
    label, hints = name or getattr(underlying(function), "__name__", "step"), hints_of(function)
    checked(ProcessingError, check_name, "step's name", label)
    checked(ProcessingError, check_seconds, "A step's timeout", timeout)
    gives = Boundary(hints.get("return", Any) if output is None else output)
    shown = [_shown(each) for each in arguments]
    given = fingerprint({str(index): each for index, each in enumerate(shown)})
    effect = Compute(label, given, keyed=bool(contexts_in(hints)) and not (harmless or read_only))

    def begin(draft: Draft, id: str, _: object) -> None:
        if read_only or draft.thread.guard is None:
            draft.add(ev.StepStarted(replay.run.id, id, effect))
        else:
            _begin_in_a_fork(draft, replay.run, id, effect, draft.thread.guard)

    def fits(recorded: object) -> bool:
        return isinstance(recorded, Compute) and (recorded.name, recorded.digest) == (label, given)

    async def work(context: ToolContext) -> Value | Failure:
        bound = partial(function, **dict.fromkeys(contexts_in(hints), context))
        try:
            value, error = await within(timeout, call(bound, *map(_own_copy, arguments, shown)))
            return Value(gives.dump(f"result of {label}", value)) if error is None else failure_of(error)
        except TimeoutError:
            return Failure("timeout", f"{label} did not finish within its timeout of {timeout:g} s.", retryable=True)
        except Exception as error:
            return Failure("invalid_output", str(error)) if isinstance(error, InvalidError) else failure_of(error)

    request = Request(f"function {label}, perhaps with other arguments", begin, fits, work=work)
    return checked(ProcessingError, gives.load, f"result of {label}", value_of(await replay.perform(request)))


def _begin_in_a_fork(draft: Draft, run: RunState, step: str, effect: Compute, guard: Guard) -> None:
    """A function may do anything, so it is treated as a tool is."""
    earlier, approval = deeds.recall(guard, effect, step), run.steps.get(id := f"{step}/approval")
    decision = approval.result if approval else None
    if earlier or guard.allow_effects or (isinstance(decision, Decision) and decision.approve):
        draft.add(ev.StepStarted(run.id, step, effect))
        if earlier:
            draft.conclude(run, run.steps[step], earlier)
    elif approval is None:
        asking.ask(draft, run, id, "approval", f"May the function {effect.name} run? {deeds.CAUTION}", of=step)
    elif not approval.is_open:
        draft.add(ev.StepSkipped(run.id, step, effect.name, Failure("denied", f"A person denied {effect.name}.")))


def _own_copy(argument: object, shown: Any) -> object:
    """A replay does not call the function, so a change that it made to the workflow's data would not be made again."""
    return argument if shown == type(argument).__name__ else copy.deepcopy(argument)


def _shown(argument: object) -> Any:
    """An argument need not be JSON, since it is not stored. Then only its type is compared with the record."""
    if not isinstance(argument, Iterator):  # Writing one would use it up.
        with suppress(InvalidError):
            return ANYTHING.dump("argument", argument)
    return type(argument).__name__
