from functools import partial
from pathlib import Path

from threadline.project import load_project
from threadline.service import run_service
from threadline.settings import Settings
from threadline_agent.service import serve


def main(folder: Path, settings: Settings) -> None:
    agents = load_project(folder).agents
    service = partial(
        serve, agents=agents, slots=settings.slots, lease=settings.lease_seconds, drain=settings.drain_seconds
    )
    run_service("agent", service, settings)
