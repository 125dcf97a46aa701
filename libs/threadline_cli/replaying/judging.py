"""Today's app, and its verdict on a tree of threads."""

import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

from threadline.project import Project, load_project
from threadline.service import spare_the_collector
from threadline_agent.replay import Stage, Verdict
from threadline_agent.team import AnyAgent
from threadline_cli.replaying.records import Tree


async def staged(folder: Path, others: Mapping[str, AnyAgent], recorded_hooks: bool) -> tuple[Project, Stage]:
    os.chdir(folder)
    with redirect_stdout(sys.stderr):  # What app.py prints as it loads is no part of the report.
        project = load_project(folder)
    stage = await Stage.open({**others, **project.agents}, recorded_hooks=recorded_hooks)
    spare_the_collector()
    return project, stage


async def judge(stage: Stage, tree: Tree) -> Verdict:
    verdict = Verdict()
    async for recording in tree:
        await verdict.take(stage, recording)
    return verdict
