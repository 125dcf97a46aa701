"""`threadline serve memory`."""

from functools import partial
from pathlib import Path

from threadline.service import run_service
from threadline.settings import Settings
from threadline_memory.service import serve


def main(folder: Path, settings: Settings) -> None:
    url = settings.require_database_url()
    run_service(
        "memory", partial(serve, database_url=url, slots=settings.slots, drain=settings.drain_seconds), settings
    )
