"""A recording as a regression test."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadline.archive import read_recordings
from threadline.core import events as ev
from threadline.core.steps import Generate
from threadline.errors import SetupError
from threadline.past.recording import Recording
from threadline.project import Project
from threadline_agent.replay import replay
from threadline_testing.projects import PLACEHOLDER_MODEL, Member, project_of, with_default_model


def assert_replays(path: str | os.PathLike[str], *app: Member, recorded_hooks: bool = False) -> None:
    """Fail with the first difference between what today's code does and what `threadline export` recorded.

    Args:
        path: The exported file.
        app: An `App`, some agents, or a project's folder.
        recorded_hooks: Run no hook, and take what each decided from the record.
    """
    __tracebackhide__ = True
    project, recordings = project_of(app), read_recordings(path)
    if not any(recording.agent for recording in recordings):
        raise SetupError(f"{path} holds no run to replay. Write it with `threadline export THREAD`.")
    agents = with_default_model(project, next(_default_models(project, recordings), PLACEHOLDER_MODEL)).agents
    # On a thread of its own, since the test may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(asyncio.run, replay(recordings, agents, recorded_hooks=recorded_hooks)).result()
    if verdict.difference is not None:
        raise AssertionError(f"{verdict.difference.text()}\n\nIf the change is meant, record {path} again.")


def _default_models(project: Project, recordings: Sequence[Recording]) -> Iterator[str]:
    """Objects come with no config. What its `default_model` was shows in the calls of agents that name no model."""
    for recording in recordings:
        speaker = recording.agent
        for entry in recording.entries():
            match entry.event:
                case ev.HandedOff(agent=agent):
                    speaker = agent
                case ev.PromptSet(prompt=prompt) | ev.StepStarted(effect=Generate(prompt=prompt)):
                    if speaker in project.agents and not project.agents[speaker].models:
                        yield prompt.model
