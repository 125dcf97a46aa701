"""Runs an agent's hooks for one phase, and makes a ruling of what they did. A fault fails only the run at hand."""

import copy
from collections.abc import Coroutine, Sequence
from typing import Any, get_args

import msgspec
import pydantic_core
import structlog

from threadline.agents import Agent
from threadline.core.commands import check_seconds
from threadline.core.loop.definition import Definition
from threadline.core.run_state import RunState, Step
from threadline.core.steps import Consult, Hook, Ruling
from threadline.core.thread import Thread
from threadline.core.values import MAX_VALUE_BYTES, Failure, as_text, check_depth, encode
from threadline.errors import InvalidError
from threadline.failures import recordable
from threadline.memory.reach import MemoryAccess
from threadline.plugins import Ask, Block, Deny, Plugin, Retry, RunContext, Stop, Supply
from threadline.plugins.calling import THREADS, call, within
from threadline.plugins.decisions import Decision
from threadline.resources import Resources
from threadline.state import WorkingCopy
from threadline.store import Store
from threadline.threads import Threads
from threadline_agent.phases import Changes, Scene, scene

log = structlog.get_logger()

_rulings = msgspec.json.Decoder(Ruling)


class Hooks:
    def __init__(
        self, agent: Agent, store: Store, threads: Threads | None, resources: Resources, more: Sequence[Plugin]
    ) -> None:
        plugins = [*agent.all_plugins, *more]
        self._plugins = {phase: [each for each in plugins if each.has(phase)] for phase in get_args(Hook)}
        self._agent = agent
        self._store = store
        self._threads = threads
        self._resources = resources
        self.phases: frozenset[Hook] = frozenset(phase for phase, found in self._plugins.items() if found)

    def consult(
        self, agent: Definition, thread: Thread, run: RunState, step: Step
    ) -> Coroutine[Any, Any, Ruling | Failure]:
        assert isinstance(step.effect, Consult)
        shown = scene(thread, run, agent, step.effect, step.since)
        input, metadata = copy.deepcopy((run.input, run.metadata))
        common = {
            "tenant": thread.address.tenant,
            "thread": thread.address.thread,
            "run": run.id,
            "agent": agent.name,
            "input": input,
            "user": run.user,
            "metadata": metadata,
            "state": None,
            "idempotency_key": thread.address.key(run.id, step.id),
            "turn": run.progress.replies,
            "usage": run.usage,
            "elapsed": step.since - run.progress.started_at,
            "messages": tuple(thread.messages[run.progress.asked_at :]),
            "handoff": copy.deepcopy(thread.handoff.context) if thread.handoff else None,
            "memory_access": MemoryAccess(self._store, self._agent.memory_options),
        }
        return self._rule(step.effect.phase, shown, shown.kind(**common | shown.fields), thread.state)

    async def _rule(self, phase: Hook, shown: Scene, ctx: RunContext[Any], stored: dict[str, Any]) -> Ruling | Failure:
        THREADS.set(self._threads)
        state = WorkingCopy(stored, self._agent.state_type)
        try:
            ctx.state = state.value
        except Exception as error:
            return Failure("invalid_state", _describe(error))
        ruling, standing, by = Ruling(), None, []
        for plugin in self._plugins[phase]:
            try:
                ctx.resources = self._resources.of({**self._agent.resources, **plugin.resources})
                decision = await _within(plugin.timeout, call(getattr(plugin, phase), ctx))
                if decision is not None and not isinstance(decision, shown.decisions):
                    allowed = ", ".join(kind.__name__ for kind in shown.decisions)
                    raise InvalidError(f"It returned {type(decision).__name__}. It may return None or: {allowed}.")
                standing, state.value = max(standing, decision, key=_weight), ctx.state
                changes = {"reminders": ctx.reminders, "metrics": ctx.metrics} | _changes(shown, ctx, standing)
                before, ruling = ruling, _checked(changes | {"patch": state.changes()})
            except Exception as error:
                log.warning("a hook failed", hook=f"{plugin.label}.{phase}", error=type(error).__name__, run=ctx.run)
                return Failure("hook_failed", f"The hook {plugin.label}.{phase} failed. {_describe(error)}")
            if ruling != before:
                by.append(plugin.label)
            if isinstance(decision, Deny | Retry | Block):
                break
        return msgspec.structs.replace(ruling, by=tuple(by))


async def _within(seconds: float, work: Coroutine[Any, Any, Any]) -> Any:
    try:
        value, error = await within(seconds, work)
    except TimeoutError:
        raise InvalidError(f"It did not finish within its timeout of {seconds:g} s.") from None
    if isinstance(error, InvalidError):
        raise error
    if error is not None:
        raise InvalidError(f"It raised {type(error).__name__}: {error}".removesuffix(": "))
    return value


def _changes(shown: Scene, ctx: RunContext[Any], decision: Decision | None) -> Changes:
    if isinstance(decision, Block | Retry):
        return _verdict(decision)  # Anyone may read a ruling, and an earlier hook's edit holds what is being withheld.
    changes = shown.changes(ctx)
    if any(value is None for value in changes.values()):
        # In a ruling that means "unchanged", which would let through what the hook meant to remove.
        raise InvalidError("It changed a field to None. Give it an empty value instead.")
    return changes | _verdict(decision)


def _weight(decision: Decision | None) -> int:
    """Of two decisions the heavier stands, and of two alike the first."""
    return sum(
        rank for rank, kind in enumerate((Ask, Supply, Deny, Stop, Retry, Block), 1) if isinstance(decision, kind)
    )


def _verdict(decision: Decision | None) -> Changes:
    if decision is None:
        return {}
    if isinstance(decision, Supply):
        return {"verdict": "supply", "text": as_text(_plain(decision.result))}
    verdict: Changes = {"verdict": type(decision).__name__.lower(), "reason": decision.reason}
    if isinstance(decision, Ask) and decision.timeout is not None:
        check_seconds("The timeout of Ask", decision.timeout)
        return verdict | {"timeout": decision.timeout}
    return verdict | {"output": decision.output} if isinstance(decision, Stop) else verdict


def _plain(value: object) -> Any:
    return pydantic_core.to_jsonable_python(value, fallback=msgspec.to_builtins)


def _checked(changes: Changes) -> Ruling:
    """As it will come back from the log."""
    fields = {name: _plain(value) for name, value in changes.items() if value is not None}
    check_depth("change", fields)
    if len(data := encode({"kind": "hook"} | fields)) > MAX_VALUE_BYTES:
        raise InvalidError(f"What it changed is {len(data)} bytes, and the limit is {MAX_VALUE_BYTES}.")
    return _rulings.decode(data)


def _describe(error: Exception) -> str:
    return recordable(error, InvalidError)[:2000]
