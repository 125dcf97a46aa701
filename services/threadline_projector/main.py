"""`threadline serve projector`."""

from functools import partial
from pathlib import Path

from threadline.service import run_service
from threadline.settings import Settings
from threadline_projector.service import serve


def main(folder: Path, settings: Settings) -> None:
    run_service(
        "projector",
        partial(serve, database_url=settings.require_database_url(), retention_days=settings.retention_days),
        settings,
    )
