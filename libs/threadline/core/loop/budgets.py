"""What a model call may spend. The llm service knows the prices, so it holds each call to its allowance."""

from typing import TypeVar

from threadline.core import asking, endings, window
from threadline.core.draft import Draft
from threadline.core.messages import Message, Prompt
from threadline.core.run_state import RunState
from threadline.core.spending import NO_SHARE, Allowance, Budget
from threadline.core.steps import Decision
from threadline.core.thread import Thread
from threadline.core.values import Failure

N = TypeVar("N", int, float)


def in_force(run: RunState, agents: Budget | None) -> Budget | None:
    """A caller cannot lift the limit that its agent was given."""
    return stricter(run.options.budget, agents)


def stricter(one: Budget | None, other: Budget | None) -> Budget | None:
    """In each respect."""
    if one is None or other is None:
        return one or other
    on_exhausted = one.on_exhausted if other.on_exhausted == "wait" else "fail"
    return Budget(_lower(one.tokens, other.tokens), _lower(one.cost, other.cost), on_exhausted)


def _lower(one: N | None, other: N | None) -> N | None:
    return other if one is None else one if other is None else min(one, other)


def allowance(run: RunState, budget: Budget, input_tokens: int) -> Allowance:
    spent, progress = run.usage, run.progress
    reserved = sum(progress.reserved.values(), NO_SHARE)
    tokens = cost = None
    if budget.tokens is not None:
        tokens = budget.tokens + progress.more_tokens - spent.input_tokens - spent.output_tokens - reserved.tokens
    if budget.cost is not None:
        # Spending that has no price could be any amount.
        cost = 0.0 if spent.cost is None else round(budget.cost + progress.more_cost - spent.cost - reserved.cost, 12)
    return Allowance(input_tokens, tokens, cost)


def most_tokens(thread: Thread, since: int, prompt: Prompt, messages: list[Message]) -> int:
    """A token for each byte, except where a provider has counted the start of the conversation."""
    known = thread.measured
    if known is None or known.since != since:
        return window.request_size(prompt, messages)
    counted = len(window.summarised(thread, since)) + known.until - window.first_unsummarised(thread, since)
    return known.tokens + window.size(messages[counted:])


def is_topped_up(draft: Draft, run: RunState, budget: Budget | None, step: str, error: Failure) -> bool:
    """After a call that did not fit. Says whether the run goes on: if not, it has failed, or waits for more."""
    if question := run.steps.get(id := f"{step}/budget"):
        is_granted = isinstance(question.result, Decision) and question.result.approve is not False
        if not is_granted and not question.is_open:
            endings.fail(draft, run, error)
        return is_granted
    if budget is None:  # The agent has lost its budget since.
        return True
    if budget.on_exhausted == "wait" and not run.progress.overtakes:  # Else it would hold up the run behind it.
        again = {"tokens": budget.tokens, "cost": budget.cost}
        asking.ask(draft, run, id, "budget", error.message, of=step, arguments=again)
    else:
        endings.fail(draft, run, error)
    return False


def share(run: RunState, budget: Budget, ways: int) -> Budget:
    """An even part of what is left, for a child. With nothing left it is too small for any call."""
    left = allowance(run, budget, 0)
    tokens = None if left.tokens is None else max(left.tokens // ways, 1)
    return Budget(tokens, None if left.cost is None else max(left.cost / ways, 1e-12), budget.on_exhausted)


def is_mostly_reserved(run: RunState, budget: Budget, ways: int) -> bool:
    """Whether `ways` new steps would each get under a quarter of a fair share, until those under way give some back."""
    held = [share for id, share in run.progress.reserved.items() if id in run.open or id in run.progress.children]
    left, total = allowance(run, budget, 0), sum(held, NO_SHARE)
    amounts = ((left.tokens, total.tokens), (left.cost, total.cost))
    return bool(held) and any(
        free is not None and 4 * free * (len(held) + ways) < (free + taken) * ways for free, taken in amounts
    )
