import asyncio
from contextlib import suppress

import pytest

from threadline.bus.connection import Connection
from threadline.bus.nats import NatsBus
from threadline.errors import UnavailableError


async def test_connecting_gives_up_though_the_library_swallows_a_cancellation(nats_url, monkeypatch):
    async def deaf_once(self):
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(Connection, "_select_next_server", deaf_once)
    with pytest.raises(UnavailableError, match="Cannot reach NATS"):
        await NatsBus.connect(nats_url, patience=0.05)
