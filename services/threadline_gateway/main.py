"""`threadline serve gateway`."""

from functools import partial
from pathlib import Path

from threadline.service import run_service
from threadline.settings import Settings, load
from threadline_gateway.policy import Policy
from threadline_gateway.server import listen
from threadline_gateway.service import serve


def main(folder: Path, settings: Settings) -> None:
    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    database_url = settings.database_url.get_secret_value() if settings.database_url else None
    policy = load(Policy)
    policy.issuer(), policy.origins()
    # The port comes first, so that a mistake in the settings shows without waiting for NATS. Only NATS knows whether
    # there are stored keys, so `serve` is the one to refuse an open gateway off loopback, before it answers anyone.
    with listen(settings.host, settings.port, has_key=True) as listener:
        gateway = partial(serve, listener=listener, api_key=api_key, database_url=database_url, policy=policy)
        run_service("gateway", partial(gateway, drain=settings.drain_seconds), settings)
