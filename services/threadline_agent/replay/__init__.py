"""Runs today's code against a record, in this process, with no provider, tool, server or write.

script        what a record says came from outside, and what the code did about it
acts          which of those doings count, and when two are the same
stage         today's agents, cut off from the world
rerun         plays a script to them, and stops at the first `differences`
live          asks a real model instead, while `answers` come from the record
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from threadline.past.recording import Recording
from threadline_agent.replay.differences import Difference
from threadline_agent.replay.rerun import Rerun
from threadline_agent.replay.stage import Stage
from threadline_agent.team import AnyAgent

__all__ = ["Difference", "Stage", "Verdict", "replay"]


@dataclass
class Verdict:
    difference: Difference | None = None
    """The one that happened first."""
    threads: int = 0
    steps: int = 0
    absent: set[str] = field(default_factory=set)
    """Agents whose threads were passed over, since they are not in this app."""
    recorded_hooks: int = 0
    """How often hooks reached for memory or a resource, so that what they had decided was taken from the record."""

    async def take(self, stage: Stage, recording: Recording) -> None:
        """Replay one more thread. The first must be of an agent that is on the stage."""
        if recording.agent is None:
            return
        if self.threads and not stage.has(recording.agent):
            self.absent.add(recording.agent)
            return
        rerun = Rerun(stage, recording)
        found = await rerun.play()
        self.threads, self.steps = self.threads + 1, self.steps + rerun.steps
        self.recorded_hooks += rerun.recorded_hooks
        if found is not None and (self.difference is None or found.at < self.difference.at):
            self.difference = found


async def replay(
    recordings: Iterable[Recording], agents: Mapping[str, AnyAgent], *, recorded_hooks: bool = False
) -> Verdict:
    """With `recorded_hooks`, no hook runs, and what each decided comes from the record."""
    stage, verdict = await Stage.open(agents, recorded_hooks=recorded_hooks), Verdict()
    for recording in recordings:
        await verdict.take(stage, recording)
    return verdict
