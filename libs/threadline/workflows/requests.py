"""For each kind of step that a workflow can ask for: how it begins, and whether a recorded one is the same."""

from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

from threadline.core import asking
from threadline.core import events as ev
from threadline.core.commands import MAX_SECONDS, check_seconds
from threadline.core.draft import Draft
from threadline.core.loop import calling, delegation
from threadline.core.run_state import RunState, Step
from threadline.core.spending import Budget
from threadline.core.steps import Ask, AwaitSignal, CallAgent, CallTool, Keep, ListTools, Sleep, ToolOutput, Value
from threadline.core.values import Failure, digest, encode
from threadline.errors import InvalidError
from threadline.failures import AgentError, ProcessingError, error_of
from threadline.workflows.replay import Replay, Request, describe, keep

P = ParamSpec("P")
T = TypeVar("T")

MAX_ASKS = 5
MAX_QUESTION_BYTES = 100_000


def checked(kind: type[AgentError], check: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    try:
        return check(*arguments, **keywords)
    except InvalidError as error:
        raise kind(str(error), code="invalid_output" if kind is ProcessingError else "invalid_input") from None


def value_of(step: Step) -> Any:
    if step.error is not None:
        raise error_of(step.error)
    result = step.result
    return result.value if isinstance(result, Value) else result.text if isinstance(result, ToolOutput) else result


def fingerprint(value: Any) -> str:
    """Of JSON, whatever the order of its keys and items: a set is written in another order by another process."""

    def ordered(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: ordered(value[key]) for key in sorted(value)}
        return sorted(map(ordered, value), key=encode) if isinstance(value, list) else value

    return digest(ordered(value))[:16]


def child(run: RunState, agent: str, input: Any, may_act: bool = True) -> Request:
    def fits(effect: object) -> bool:
        if not isinstance(effect, CallAgent) or effect.agent != agent:
            return False
        return effect.input == input or fingerprint(effect.input) == fingerprint(input)

    def begin(draft: Draft, id: str, share: Budget | None) -> None:
        delegation.start_child(draft, run, id, agent, input, share)

    return Request(describe(CallAgent(agent, "", input)), begin, fits, True, may_act_unseen=may_act)


def tool(replay: Replay, name: str, arguments: dict[str, Any]) -> Request:
    run, agent = replay.run, replay.agent

    def begin(draft: Draft, id: str, _: object) -> None:
        calling.list_toolboxes(draft, run, agent)
        if not run.is_over and not any(isinstance(step.effect, ListTools) for step in run.own_steps):
            offer = agent.catalogue(draft.thread).find(name)
            calling.pursue(draft, run, agent, id, name, offer if isinstance(offer, Failure) else (offer, arguments))

    return Request(f"tool {name}", begin, lambda effect: isinstance(effect, CallTool))


def sleep(run: RunState, until: Callable[[float], float]) -> Request:
    def begin(draft: Draft, id: str, _: object) -> None:
        due = round(max(min(until(draft.now), draft.now + MAX_SECONDS), draft.now - 1), 3)
        draft.add(ev.StepStarted(run.id, id, Sleep(due)))
        if due > draft.now:
            draft.add(ev.TimerSet(run.id, id, due))

    return Request("sleep", begin, lambda effect: isinstance(effect, Sleep))


def ask(
    replay: Replay,
    reason: Literal["approval", "question"],
    question: str,
    text: str,
    schema: dict[str, Any] | None,
    timeout: float | None,
) -> Request:
    """`text` is the question, with what was wrong with the last answer."""
    if not isinstance(question, str) or not 0 < len(question.encode()) <= MAX_QUESTION_BYTES:
        raise ProcessingError(f"A question is text of 1 to {MAX_QUESTION_BYTES} bytes.")
    if timeout is not None:
        checked(ProcessingError, check_seconds, "A question's timeout", timeout)

    def begin(draft: Draft, id: str, _: object) -> None:
        asking.ask(draft, replay.run, id, reason, text, schema=schema, timeout=timeout or replay.agent.approval_timeout)

    def fits(effect: object) -> bool:
        return isinstance(effect, Ask) and effect.reason == reason and effect.text.startswith(question)

    return Request(f"ask {question[:100]}", begin, fits)


def signal(run: RunState, name: str) -> Request:
    def begin(draft: Draft, id: str, _: object) -> None:
        draft.add(ev.StepStarted(run.id, id, AwaitSignal(name)))

    return Request(f"signal {name}", begin, lambda effect: effect == AwaitSignal(name))


def kept(run: RunState, name: str, make: Callable[[float], Any]) -> Request:
    def begin(draft: Draft, id: str, _: object) -> None:
        keep(draft, run, id, name, make(draft.now))

    return Request(f"value {name}", begin, lambda effect: effect == Keep(name))
