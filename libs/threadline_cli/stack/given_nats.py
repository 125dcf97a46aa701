"""A NATS server that the user runs."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor


def require_reachable(url: str, env: Mapping[str, str]) -> None:
    """Raises at once what each service would otherwise report only after a minute of silent tries."""
    from threadline.bus.access import Access
    from threadline.bus.nats import NatsBus

    async def connect() -> None:
        await (await NatsBus.connect(url, access=Access.from_environment(env))).close()

    with ThreadPoolExecutor(1) as pool:  # The caller's thread may be running an event loop.
        pool.submit(asyncio.run, connect()).result()
