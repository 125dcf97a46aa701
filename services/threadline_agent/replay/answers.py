"""What the world answered in a tree of threads, looked up by what it was asked."""

from collections import defaultdict, deque
from collections.abc import Iterable

import msgspec

from threadline.core import events as ev
from threadline.core import steps
from threadline.core.deeds import name_of
from threadline.core.run_state import CANCELLED
from threadline.core.steps import Effect, Result, ToolList
from threadline.core.values import Failure, digest
from threadline.past.recording import Recording

Outcome = Result | Failure


class Answers:
    """Those to one question come in the order in which they came. The last is given again and again."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self._outcomes: dict[str, deque[Outcome]] = defaultdict(deque)
        for recording in recordings:
            self._read(recording)

    def take(self, effect: Effect) -> Outcome | None:
        outcomes = self._outcomes.get(_question(effect) or "")
        if not outcomes:
            return None
        return outcomes.popleft() if len(outcomes) > 1 else outcomes[0]

    def _read(self, recording: Recording) -> None:
        asked: dict[tuple[str, str], str | None] = {}
        for event in (event for commit in recording.commits for event in commit.events):
            if isinstance(event, ev.StepStarted):
                asked[event.run, event.step] = _question(event.effect)
            elif isinstance(event, ev.StepHeld | ev.StepCompleted | ev.StepFailed):
                question, outcome = asked.pop((event.run, event.step), None), event.outcome
                is_given_up = isinstance(outcome, Failure) and outcome.code == CANCELLED
                if question is not None and not is_given_up and outcome != ToolList():
                    self._outcomes[question].append(outcome)


def _question(effect: Effect) -> str | None:
    match effect:
        case steps.CallTool():
            return name_of(effect.toolbox, effect.tool, effect.arguments)
        case steps.Compute():
            return name_of(None, effect.name, effect.digest)
        case steps.ListTools():
            return f"tools of {effect.toolbox}"
        case steps.Fetch(what="recall"):
            return f"recall from {effect.toolbox}"
        case steps.Fetch():
            return digest(msgspec.to_builtins(effect, order="sorted"))
        case steps.Ask(origin=None, reason="approval" | "client_tool", tool=str(tool)):
            return name_of(effect.reason, tool, effect.arguments)
        case steps.Ask(origin=None, reason="approval" | "question" | "budget"):
            return effect.reason  # Another model words its question otherwise.
        case steps.AwaitSignal():
            return f"signal {effect.name}"
        case steps.CallAgent():
            return name_of("agent", effect.agent, effect.input)
    return None
