"""`threadline serve gateway`."""

from functools import partial
from pathlib import Path

import structlog

from threadline.open_files import SPARE_FILES, allow_open_files
from threadline.service import run_service
from threadline.settings import Settings, load
from threadline_gateway.app import MAX_OPEN_REQUESTS
from threadline_gateway.policy import Policy
from threadline_gateway.server import listen
from threadline_gateway.service import serve

log = structlog.get_logger()


def main(folder: Path, settings: Settings) -> None:
    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    database_url = settings.database_url.get_secret_value() if settings.database_url else None
    if (allowed := allow_open_files(MAX_OPEN_REQUESTS + SPARE_FILES) - SPARE_FILES) < MAX_OPEN_REQUESTS:
        log.warning("too few open files for every connection; raise `ulimit -n`", connections=max(0, allowed))
    policy = load(Policy)
    policy.issuer(), policy.origins()
    # The port comes first, so that a mistake in the settings shows without waiting for NATS. Only NATS knows whether
    # there are stored keys, so `serve` is the one to refuse an open gateway off loopback, before it answers anyone.
    with listen(settings.host, settings.port) as listener:
        gateway = partial(serve, listener=listener, api_key=api_key, database_url=database_url, policy=policy)
        run_service("gateway", partial(gateway, drain=settings.drain_seconds), settings)
