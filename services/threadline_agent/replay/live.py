"""Sends a thread's inputs through today's code and a real model. The rest is answered from the record."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from threadline.calls import Call, ModelRequest
from threadline.core import admission, children, steps
from threadline.core import events as ev
from threadline.core.commands import Returned, Spawn
from threadline.core.draft import Draft
from threadline.core.loop.definition import Definition
from threadline.core.loop.queueing import advance
from threadline.core.messages import NO_USAGE, Usage
from threadline.core.run_state import RunState, Step
from threadline.core.steps import Result
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure, as_text
from threadline.errors import InvalidError
from threadline.past.recording import Recording
from threadline.replaying import Replaying
from threadline_agent.courier import make_call
from threadline_agent.replay.acts import Act, gist
from threadline_agent.replay.answers import Answers
from threadline_agent.replay.script import Inherited, Rehearsal, Script
from threadline_agent.replay.stage import Stage, against

Model = Callable[[Call], Awaitable[Result | Failure]]

_MODEL_CALLS = (steps.CallModel, steps.Summarise, steps.Generate)


@dataclass
class Account:
    """What one run did, its children included."""

    calls: list[str] = field(default_factory=list)
    status: str = "unfinished"
    output: Any = None
    """Or its error."""
    usage: Usage = NO_USAGE

    def close(self, run: RunState) -> None:
        self.status = run.state if run.has_ended else "unfinished"
        self.output = run.error.message if run.error else run.output


@dataclass
class Comparison:
    run: str
    input: Any
    recorded: Account
    live: Account = field(default_factory=Account)
    unanswered: str | None = None
    """The call at which the replay stopped."""

    @property
    def is_alike(self) -> bool:
        """Whether both made the same calls and ended the same way. A real model seldom repeats its very words."""
        then, now = self.recorded, self.live
        is_typed = then.status == "completed" and not isinstance(then.output, str)
        return (then.calls, then.status) == (now.calls, now.status) and (not is_typed or then.output == now.output)


class _UnansweredError(Exception):
    pass


def _call_in(event: ev.Event) -> str | None:
    match event:
        case ev.StepStarted(effect=steps.CallTool(tool=tool, arguments=arguments)):
            return f"{tool}({', '.join(f'{name}={value!r}' for name, value in sorted(arguments.items()))})"
        case ev.StepStarted(effect=steps.CallAgent() | steps.HandOff() | steps.Compute()):
            return str(gist(Act(event, 0, 0, {}))["step"])
    return None


class LiveReplay:
    def __init__(self, stage: Stage, tree: Sequence[Recording], model: Model, other_model: str | None = None) -> None:
        self._stage = stage
        self._root = tree[0]
        self._tree = {each.address.thread: each for each in tree}
        self._answers = Answers(tree)
        self._model = model
        self._other_model = other_model

    async def play(self) -> list[Comparison]:
        """One run after another, up to the first that stops."""
        script, comparisons = Script(self._root), list[Comparison]()
        if any(isinstance(cue, Inherited) for _, cues in script.scenes for cue in cues):
            raise InvalidError("This thread is a fork, whose beginning its source made. Replay the source instead.")
        agent, draft = self._stage.definition(self._root.agent, self._root), self._draft(self._root.address, script)
        for queued in (cue for _, cues in script.scenes for cue in cues if isinstance(cue, ev.RunQueued)):
            recorded = script.thread.runs[queued.run]
            if recorded.state == "cancelled" and recorded.usage == NO_USAGE:
                continue
            comparisons.append(
                each := Comparison(
                    queued.run, queued.input, Account(self._calls(self._root, queued.run), usage=recorded.usage)
                )
            )
            each.recorded.close(recorded)
            draft.add(queued)
            try:
                await self._drive(agent, draft, each.live)
            except _UnansweredError as error:
                each.unanswered = str(error)
            each.live.close(draft.thread.runs[queued.run])
            if each.unanswered:
                break
        return comparisons

    def _draft(self, address: Address, script: Script) -> Rehearsal:
        draft = Rehearsal(Thread(address), time.time())
        draft.script = script
        return draft

    def _calls(self, recording: Recording, run: str | None) -> list[str]:
        calls = []
        for event in (entry.event for entry in recording.entries()):
            if isinstance(event, ev.StepStarted) and run in (None, event.run) and (call := _call_in(event)):
                calls.append(call)
                if isinstance(event.effect, steps.CallAgent) and self._stage.has(event.effect.agent):
                    below = self._tree.get(event.effect.thread)
                    calls += self._calls(below, None) if below else []
        return calls

    async def _drive(self, agent: Definition, draft: Rehearsal, account: Account) -> None:
        thread = draft.thread
        with against(Replaying(draft.script.steps)):
            while True:
                draft.hooks = agent.speaker(thread).hooks
                advance(draft, agent)
                if (run := thread.current) is None:
                    return
                await self._take_step(agent, draft, run, account)

    async def _take_step(self, agent: Definition, draft: Rehearsal, run: RunState, account: Account) -> None:
        """The oldest that can be answered. Time passes only when nothing else can happen."""
        waiting = [step for step in run.open_steps if step.state == "running"]
        for step in sorted(waiting, key=lambda step: (0, 0.0) if step.due is None else (1, step.due)):
            assert step.effect is not None
            if call := _call_in(_start(run, step)):
                account.calls.append(call)
            if await self._answer(agent, draft, run, step, account):
                return
            if not isinstance(step.effect, steps.AwaitSignal):
                break
        else:
            step = waiting[0]
        asked = gist(Act(_start(run, step), 0, 0, {}))
        arguments = f" {as_text(asked['arguments'])}" if asked.get("arguments") else ""
        raise _UnansweredError(_call_in(_start(run, step)) or f"{asked['step']}{arguments}")

    async def _answer(self, agent: Definition, draft: Rehearsal, run: RunState, step: Step, account: Account) -> bool:
        outcome: Result | Failure | None
        match effect := step.effect:
            case steps.CallAgent() if self._stage.has(effect.agent):
                await self._run_child(draft, effect, account)
                return True
            case steps.Sleep():
                draft.now, outcome = max(draft.now, effect.until), steps.Value()
            case steps.Consult():
                outcome = await self._stage.consult(agent, draft.thread, run, step)
                outcome = outcome or draft.script.rulings.get((run.id, step.id)) or steps.Ruling()
            case _ if isinstance(effect, _MODEL_CALLS):
                outcome = await self._model(self._redirected(make_call(draft.thread, agent, step)))
                if isinstance(outcome, steps.ModelReply):
                    account.usage += outcome.usage
            case _:
                assert effect is not None
                outcome = self._answers.take(effect)
        if isinstance(effect, steps.AwaitSignal) and isinstance(outcome, steps.Value):
            draft.add(ev.SignalReceived(run.id, effect.name, outcome.value))
        elif outcome is not None:
            draft.conclude(run, step, outcome)
        return outcome is not None

    def _redirected(self, call: Call) -> Call:
        request = call.request
        assert isinstance(request, ModelRequest)
        if self._other_model is None:
            return call
        prompt = structs.replace(request.prompt, model=self._other_model, fallbacks=())
        return structs.replace(call, request=structs.replace(request, prompt=prompt))

    async def _run_child(self, parent: Draft, call: steps.CallAgent, account: Account) -> None:
        letters = (letter.content for letter in parent.thread.outbox if letter.thread == call.thread)
        spawn = next(each for each in letters if isinstance(each, Spawn))
        address = Address(parent.thread.address.tenant, call.thread)
        recording = self._tree.get(call.thread, Recording(address, []))
        draft = self._draft(address, Script(recording))
        admission.admit(draft, 1, spawn)
        await self._drive(self._stage.definition(call.agent, recording), draft, account)
        children.hear(parent, next(e.content for e in draft.thread.outbox if isinstance(e.content, Returned)))


def _start(run: RunState, step: Step) -> ev.StepStarted:
    assert step.effect is not None
    return ev.StepStarted(run.id, step.id, step.effect)
