"""One replay command, from its wishes to its verdict."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import NamedTuple, TypeVar

from threadline.config import load_config
from threadline.errors import NotFoundError, SetupError
from threadline.logs import configure_logging
from threadline.store.recent import recent_threads
from threadline_agent.replay import Verdict
from threadline_cli.connection import connection
from threadline_cli.looking.recordings import is_file
from threadline_cli.replaying import records
from threadline_cli.replaying.crew import judge_in_parallel
from threadline_cli.replaying.judging import judge, staged
from threadline_cli.replaying.reports import ComparisonReport, VerdictReport, counted
from threadline_cli.stack.environment import read_environment

T = TypeVar("T")


class Wishes(NamedTuple):
    source: str | None
    agent: str | None
    last: int
    jobs: int
    directory: Path
    live_model: bool
    model: str | None
    recorded_hooks: bool
    as_json: bool


async def run_replay(wishes: Wishes) -> bool:
    """Says whether today's code does the same."""
    configure_logging("error")
    async with AsyncExitStack() as exits:
        folder = load_config(wishes.directory).folder
        os.environ.update(read_environment(folder, {}))
        if wishes.source is not None and is_file(wishes.source):
            found = records.of_file(Path(wishes.source))
        else:
            client = await exits.enter_async_context(connection(folder))
            if wishes.agent is None:
                assert wishes.source is not None
                found = await records.of_thread(client, wishes.source)
            elif wishes.jobs == 1:
                found = await records.of_agent(client, wishes.agent, wishes.last)
            else:
                glimpses = recent_threads(client.store, client.tenant, wishes.agent, wishes.last)
                async with aclosing(judge_in_parallel(glimpses, folder, wishes.recorded_hooks, wishes.jobs)) as judged:
                    return await _report(judged, wishes.last, wishes)
        project, stage = await staged(folder, found.runtime_agents, wishes.recorded_hooks)
        if not wishes.live_model:
            verdicts = ((thread, await judge(stage, tree)) async for thread, tree in found.trees)
            return await _report(verdicts, found.most, wishes)
        if wishes.model is not None and (problem := project.config.model_problem(wishes.model)):
            raise SetupError(problem)

        from threadline_agent.replay.live import LiveReplay
        from threadline_llm.local import local_model

        model = await exits.enter_async_context(local_model(project.config))
        report = ComparisonReport(wishes.as_json)
        async for thread, tree in _some(found.trees, found.most, wishes):
            report.add(thread, await LiveReplay(stage, [each async for each in tree], model, wishes.model).play())
        return report.close()


async def _report(verdicts: AsyncIterator[tuple[str, Verdict]], most: int, wishes: Wishes) -> bool:
    report = VerdictReport(wishes.as_json)
    async for thread, verdict in _some(verdicts, most, wishes):
        report.add(thread, verdict)
    return report.close()


async def _some(threads: AsyncIterator[T], most: int, wishes: Wishes) -> AsyncIterator[T]:
    """Shows progress. A replay of nothing must not pass."""
    thread = None
    async for thread in counted(threads, most):
        yield thread
    if thread is None:
        raise NotFoundError(f"The agent {wishes.agent!r} has no thread to replay.")
