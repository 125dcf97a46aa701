"""Schedules that the server has dropped.

The server makes one try at storing a scheduled message. If its store is full at that moment, the schedule stays in its
stream and does not fire until it is written again. Nothing reports this, so the stream is searched for overdue ones.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from threadline.bus.base import API_TIMEOUT, WrongSequenceError
from threadline.bus.jetstream import EXPECT_HEADER, SCHEDULE_HEADER, TARGET_HEADER
from threadline.errors import UnavailableError

OVERDUE_SECONDS = 2.0
BATCH = 512
REST_SECONDS = 5.0
"""Before each batch. So the cost is the same however many timers there are, and only the delay grows."""

Write = Callable[[str, bytes, dict[str, str]], Awaitable[int]]


async def revive_overdue(client: Client, stream: str, write: Write) -> None:
    """Go round the stream until cancelled."""
    after = 0
    while True:
        await asyncio.sleep(REST_SECONDS)
        if client.is_connected:
            with suppress(UnavailableError, nats.errors.Error):
                batch = await _read(client, stream, after)
                for headers, data in batch:
                    await _revive(headers, data, write)
                after = int(batch[-1][0]["Nats-Sequence"]) if len(batch) == BATCH else 0


async def _read(client: Client, stream: str, after: int) -> list[tuple[dict[str, str], bytes]]:
    """As `Bus.read`, but with the headers, where a schedule's time and target are."""
    batch: list[tuple[dict[str, str], bytes]] = []
    replies = await client.subscribe(client.new_inbox())
    try:
        request = msgspec.json.encode({"seq": after + 1, "next_by_subj": ">", "batch": BATCH})
        await client.publish(f"$JS.API.DIRECT.GET.{stream}", request, replies.subject)
        while True:
            message: Msg = await replies.next_msg(API_TIMEOUT)
            if not message.headers or "Status" in message.headers:
                return batch
            batch.append((message.headers, message.data))
    finally:
        with suppress(nats.errors.Error):
            await replies.unsubscribe()


async def _revive(headers: dict[str, str], data: bytes, write: Write) -> None:
    kind, _, when = headers.get(SCHEDULE_HEADER, "").partition(" ")
    if kind == "@at" and datetime.fromisoformat(when).timestamp() < time.time() - OVERDUE_SECONDS:
        schedule = {name: headers[name] for name in (SCHEDULE_HEADER, TARGET_HEADER)}
        with suppress(WrongSequenceError):  # It has fired or been replaced since it was read.
            await write(headers["Nats-Subject"], data, schedule | {EXPECT_HEADER: headers["Nats-Sequence"]})
