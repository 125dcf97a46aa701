"""`threadline serve projector`."""

from functools import partial
from pathlib import Path

from threadline.service import run_service
from threadline.settings import Settings
from threadline_projector.service import serve


def main(folder: Path, settings: Settings) -> None:
    url = settings.require_database_url()
    service = partial(serve, database_url=url, retention_days=settings.retention_days, folder=folder)
    run_service("projector", service, settings)
