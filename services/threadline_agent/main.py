from functools import partial
from pathlib import Path

import structlog

from threadline.project import load_project
from threadline.service import run_service
from threadline.settings import Settings
from threadline_agent.service import serve

log = structlog.get_logger()


def main(folder: Path, settings: Settings) -> None:
    project = load_project(folder)
    # Three services load these files, and this one speaks for them all.
    for warning in project.warnings:
        log.warning(warning)
    service = partial(
        serve,
        agents=project.agents,
        config=project.config,
        slots=settings.slots,
        lease=settings.lease_seconds,
        drain=settings.drain_seconds,
    )
    run_service("agent", service, settings)
