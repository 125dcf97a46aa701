"""Plays one thread's script to today's code, and compares what that does with what was done."""

from threadline.core import endings, window
from threadline.core import events as ev
from threadline.core.loop.queueing import advance
from threadline.core.run_state import RunState
from threadline.core.steps import CallModel, Consult, Ending, Generate, Result, Ruling, Summarise
from threadline.core.thread import Thread
from threadline.core.values import Failure
from threadline.past.recording import Recording
from threadline.replaying import Replaying
from threadline_agent.replay import differences
from threadline_agent.replay.acts import END, Act, Key, first_unlike, gist, key_of
from threadline_agent.replay.differences import Difference
from threadline_agent.replay.script import Concluded, Cue, Ended, Inherited, Rehearsal, Script
from threadline_agent.replay.stage import Stage, against


class _DiffersError(Exception):
    def __init__(self, difference: Difference) -> None:
        self.difference = difference


class Rerun(Rehearsal):
    """One draft for the whole thread. Each act is compared as it is added, so a debugger stops on the way to it."""

    def __init__(self, stage: Stage, recording: Recording) -> None:
        self._agent = stage.definition(recording.agent, recording)
        super().__init__(Thread(recording.address), 0)
        self.script = Script(recording)
        self.steps = self.recorded_hooks = 0
        self._stage = stage
        self._recording = recording
        self._undone = dict(self.script.acts)
        self._awaited = set(self.script.steps)
        """Steps of the record whose outcome has yet to come."""
        self._rulings: dict[Key, Result | Failure] = {}
        """Today's. Each waits for the moment of the recorded one, since other news may have come in between."""

    async def play(self) -> Difference | None:
        try:
            with against(Replaying(self.script.steps)):
                for at, cues in self.script.scenes:
                    self.now, self.hooks = at, self._agent.speaker(self.thread).hooks
                    for cue in cues:
                        self._hear(cue)
                    advance(self, self._agent)
                    while self.hooks and await self._consult():
                        advance(self, self._agent)
                    self.events.clear()
                    self.thread.outbox.clear()
        except _DiffersError as error:
            return error.difference
        return next((self._missing(key) for key in self._undone), None)

    def add(self, event: ev.Event) -> None:
        super().add(event)
        if (key := key_of(event)) is None:
            return
        self.steps += key[1] != END
        recorded = self._undone.get(key)
        if recorded is not None and recorded.event == event and recorded.state == self.thread.state:
            del self._undone[key]
            return
        assert isinstance(event, ev.RunEvent)
        act = Act(event, self.thread.position, self.now, self.thread.state)
        if recorded is None:
            if not self._is_cut_short(key[0]):
                raise _DiffersError(self._extra(key, act))
        elif unlike := first_unlike(recorded, act):
            raise _DiffersError(self._unlike(key, recorded, act, *unlike))
        else:
            del self._undone[key]

    def _is_cut_short(self, id: str) -> bool:
        """Whether the record stops at a point that today's code need not stop at."""
        run = self.script.thread.runs[id]
        is_held = any(isinstance(step.effect, Consult) for step in run.open_steps) or run.asking("code_changed")
        return bool(is_held) or (not run.has_ended and self._recording.commits[-1].claims > 0)

    def _hear(self, cue: Cue) -> None:
        if isinstance(cue, Concluded):
            self._conclude(cue)
        elif isinstance(cue, Inherited):
            for event in cue.events:
                self.thread.apply(event, self.now)
            self.hooks = self._agent.speaker(self.thread).hooks
        elif isinstance(cue, Ended):
            self._end(self.thread.runs[cue.run], cue.ending)
        elif not isinstance(cue, ev.StepEvent) or self._concerns(cue):
            self.add(cue)

    def _end(self, run: RunState, ending: Ending) -> None:
        # It has got further than it had, if a hook that held it up is gone.
        if run.has_ended or (run.is_over and ending.status != "cancelled"):
            return
        if ending.status == "completed":
            endings.stop(self, run, ending.stop_reason)
        elif ending.error is not None and ending.error.code in ("parked", "code_changed"):
            endings.record(self, run, ending)
        else:
            endings.end(self, run, ending)

    def _conclude(self, cue: Concluded) -> None:
        key, run = (cue.run, cue.step), self.thread.runs[cue.run]
        self._awaited.discard(key)
        if cue.step in run.open:
            self.conclude(run, run.steps[cue.step], self._rulings.pop(key, cue.outcome))
        elif key in self._undone:
            raise _DiffersError(self._missing(key))

    def _concerns(self, event: ev.StepEvent) -> bool:
        """Whether today's run has the step that this is about."""
        run = self.thread.runs[event.run]
        if (key := (event.run, event.step)) in self._undone:
            raise _DiffersError(self._missing(key))
        if isinstance(event, ev.StepReportedLate):
            return (*key, event.attempt) in self.thread.unheard
        if isinstance(event, ev.StepCharged):
            return event.step in run.progress.children
        return not run.has_ended if isinstance(event, ev.StepStarted) else event.step in run.open

    async def _consult(self) -> bool:
        """Run the hooks that are due. Says whether that has ended a step."""
        if (run := self.thread.current) is None:
            return False
        for step in run.own_steps:
            key = (run.id, step.id)
            if isinstance(step.effect, Consult) and step.state == "running" and key not in self._rulings:
                ruling = await self._stage.consult(self._agent, self.thread, run, step)
                self.recorded_hooks += ruling is None
                self._rulings[key] = ruling or self.script.rulings.get(key) or Ruling()
                if key not in self._awaited:
                    self.conclude(run, step, self._rulings.pop(key))
                    return True
        return False

    def _difference(self, key: Key, near: Act | None, subject: str, then: str, now: str) -> Difference:
        recording = self._recording
        speaker, step = self._agent.speaker(self.thread).name, None if key[1] == END else key[1]
        event = recording.last if near is None else near.id
        return Difference(recording.address.thread, speaker, key[0], step, event, self.now, subject, then, now)

    def _missing(self, key: Key) -> Difference:
        recorded, run = self._undone[key], self.thread.runs.get(key[0])
        waits = ", ".join(step.id for step in run.open_steps) if run else ""
        instead = f"wait for step {waits}" if waits else "(nothing)"
        return self._difference(key, recorded, differences.ORDER, differences.describe(gist(recorded)), instead)

    def _extra(self, key: Key, act: Act) -> Difference:
        recorded = next((each for (run, _), each in self._undone.items() if run == key[0]), None)
        then = "(nothing)" if recorded is None else differences.describe(gist(recorded))
        return self._difference(key, recorded, differences.ORDER, then, differences.describe(gist(act)))

    def _unlike(self, key: Key, recorded: Act, act: Act, aspect: str, old: object, new: object) -> Difference:
        if aspect == "step":
            then, now = differences.describe(gist(recorded)), differences.describe(gist(act))
            return self._difference(key, recorded, differences.ORDER, then, now)
        if aspect == "request":
            assert isinstance(act.event, ev.StepStarted)
            assert isinstance(act.event.effect, CallModel | Summarise | Generate)
            requests = self._recording.request(recorded.id), window.request(self.thread, act.event.effect)
            return self._difference(key, recorded, *differences.between_requests(*requests))
        subject = f"the {aspect}" if key[1] == END else f"the {aspect} of `{gist(act)['step']}`"
        return self._difference(key, recorded, subject, differences.shown(old), differences.shown(new))
