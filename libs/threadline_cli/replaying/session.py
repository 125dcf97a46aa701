"""One replay command, from its wishes to its verdict."""

import os
import sys
from contextlib import AsyncExitStack, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from threadline.config import load_config
from threadline.errors import SetupError
from threadline.logs import configure_logging
from threadline.project import load_project
from threadline.service import spare_the_collector
from threadline_agent.replay import Stage, Verdict
from threadline_cli.connection import connection
from threadline_cli.looking.recordings import is_file
from threadline_cli.replaying import records
from threadline_cli.replaying.reports import ComparisonReport, VerdictReport, counted
from threadline_cli.stack.environment import read_environment


class Wishes(NamedTuple):
    source: str | None
    agent: str | None
    last: int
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
            if wishes.source is not None:
                found = await records.of_thread(client, wishes.source)
            else:
                assert wishes.agent is not None
                found = await records.of_agent(client, wishes.agent, wishes.last)
        os.chdir(folder)
        with redirect_stdout(sys.stderr):  # What app.py prints as it loads is no part of the report.
            project = load_project(folder)
        stage = await Stage.open({**found.runtime_agents, **project.agents}, recorded_hooks=wishes.recorded_hooks)
        spare_the_collector()
        if not wishes.live_model:
            return await _against_the_record(stage, found, wishes.as_json)
        if wishes.model is not None and (problem := project.config.model_problem(wishes.model)):
            raise SetupError(problem)

        from threadline_agent.replay.live import LiveReplay
        from threadline_llm.local import local_model

        model = await exits.enter_async_context(local_model(project.config))
        report = ComparisonReport(wishes.as_json)
        async for thread, tree in counted(found.trees, found.most):
            report.add(thread, await LiveReplay(stage, [each async for each in tree], model, wishes.model).play())
        return report.close()


async def _against_the_record(stage: Stage, found: records.Records, as_json: bool) -> bool:
    report = VerdictReport(as_json)
    async for thread, tree in counted(found.trees, found.most):
        verdict = Verdict()
        async for recording in tree:
            await verdict.take(stage, recording)
        report.add(thread, verdict)
    return report.close()
