"""Ways for a store to be full, each undone on leaving."""

import json
from contextlib import asynccontextmanager, suppress

from threadline.bus import Stream
from threadline.errors import StoreFullError


@asynccontextmanager
async def full_server(bus):
    """Use up the server's own limit, which must be small."""
    await bus.declare(Stream("BALLAST", "ballast"))
    with suppress(StoreFullError):
        while True:
            await bus.append("ballast", bytes(500_000))
    try:
        yield
    finally:
        await _manage(bus, "STREAM.DELETE.BALLAST")


@asynccontextmanager
async def full_stream(bus, stream, spare=1):
    """Limit the stream to `spare` bytes more than it holds."""
    info = await _manage(bus, f"STREAM.INFO.{stream}")
    await _manage(bus, f"STREAM.UPDATE.{stream}", info["config"] | {"max_bytes": info["state"]["bytes"] + spare})
    try:
        yield
    finally:
        await _manage(bus, f"STREAM.UPDATE.{stream}", info["config"])


async def _manage(bus, operation, request=None):
    reply = json.loads(await bus.request(f"$JS.API.{operation}", json.dumps(request).encode() if request else b"", 30))
    assert "error" not in reply, reply
    return reply
