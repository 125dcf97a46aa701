"""Leaving a server that is cut off from its cluster.

Such a server keeps its clients and answers their pings, so nats-py would stay with it for as long as the cut lasts.
"""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from threadline.bus.connection import Connection
from threadline.errors import NotPermittedError, UnavailableError

log = structlog.get_logger()

LOOK_SECONDS = 1.0
ANSWER_SECONDS = 2.0
ELECTION_SECONDS = 9.0
"""NATS begins an election 4 to 9 s after it last heard from a leader. Until then, no other server is any better."""


class DeposedError(UnavailableError):
    """The server that answers as a stream's leader has not lately heard from a majority."""


async def stay_with_the_majority(connection: Connection, confirm_leader: Callable[[], Awaitable[None]]) -> None:
    """Until cancelled."""
    clock = asyncio.get_running_loop().time
    lost_at: float | None = None
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        asked_at = clock()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await confirm_leader()
        except NotPermittedError:
            return
        except (UnavailableError, TimeoutError) as error:
            lost_at = lost_at or asked_at
            # A deposed leader is looked at twice, since one that is gaining replicas has yet to hear from them.
            if asked_at - lost_at < (LOOK_SECONDS if isinstance(error, DeposedError) else ELECTION_SECONDS):
                continue
            if connection.is_connected:
                log.warning("this NATS server reaches no leader, so trying another")
                await connection.move_on()
        lost_at = None
