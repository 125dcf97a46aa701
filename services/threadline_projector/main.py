"""`threadline serve projector`."""

from functools import partial
from pathlib import Path

import structlog

from threadline.config.app_file import AppFile
from threadline.errors import SetupError
from threadline.projections import Projection
from threadline.service import run_service
from threadline.settings import Settings
from threadline_projector.service import serve

log = structlog.get_logger()


def main(folder: Path, settings: Settings) -> None:
    url = settings.require_database_url()
    service = partial(serve, database_url=url, retention_days=settings.retention_days, projections=_projections(folder))
    run_service("projector", service, settings)


def _projections(folder: Path) -> list[Projection]:
    """The built-in tables do not depend on the app, so a mistake in it does not stop them."""
    try:
        return list(AppFile(folder).app.projections.values())
    except SetupError as error:
        log.warning("cannot load the app, so any projections of its own stand still", reason=str(error))
        return []
