"""The bus on a NATS server.

JetStream's API is spoken directly, since nats-py has no batched read, and its request
helper costs several times a mailbox on a path that every step takes.
"""

import asyncio
import base64
import itertools
import os
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import msgspec
import nats.errors
import structlog

from threadline.bus.access import Access
from threadline.bus.addresses import redact, servers_in
from threadline.bus.base import (
    API_TIMEOUT,
    MAX_MESSAGE_BYTES,
    Bus,
    Consumer,
    DeliveryHandler,
    Handler,
    Mailbox,
    Stored,
    Stream,
    Subscription,
)
from threadline.bus.connection import Connection
from threadline.bus.failover import DeposedError, stay_with_the_majority
from threadline.bus.jetstream import (
    EXPECT_HEADER,
    SCHEDULE_HEADER,
    TARGET_HEADER,
    Limits,
    Reply,
    consumer_config,
    has_majority,
    is_near_limit,
    stream_config,
)
from threadline.bus.parcels import PARCEL_HEADER, Parcels
from threadline.bus.pull import PullConsumer
from threadline.bus.refusals import NAME_IN_USE, NO_MESSAGE, NO_STREAM, WRITE_UNDER_WAY, explain, why_not
from threadline.bus.schedules import revive_overdue
from threadline.errors import NotPermittedError, SetupError, UnavailableError
from threadline.tasks import Tasks, within

log = structlog.get_logger()

MAX_REQUESTS = 256
"""Stream operations under way at once. More wait here, where they cannot time out, be repeated and swamp the server."""

SETTLING_PAUSES = (0.002, 0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 1.0, 1.0)
"""While a cluster has an earlier write to the subject under way. That may be our own, or fail, so it is no verdict."""

MAX_READ_BYTES = 8 * 1024 * 1024
OLDEST_SERVER = (2, 14)

_replies = msgspec.json.Decoder(Reply)


class NatsBus(Bus):
    def __init__(self, inbox: str) -> None:
        super().__init__()
        self._origin = os.urandom(8).hex()
        self._counter = itertools.count()
        self._tasks = Tasks()
        self._parcels = Parcels(self, self._tasks, inbox)
        self._nats = Connection(self._mailboxes, self._parcels, inbox)
        self._turns = asyncio.Semaphore(MAX_REQUESTS)
        self._last_error: Exception | None = None
        self._watched: set[str] = set()
        self._is_following = False

    @classmethod
    async def connect(
        cls, url: str, name: str = "threadline", patience: float = 3.0, access: Access | None = None
    ) -> Self:
        """Connect within `patience` seconds. Once connected, it reconnects for as long as it takes.

        `access` is by default what the environment says.
        """
        access = access or Access.from_environment(os.environ)
        servers = servers_in(url)
        options, inbox = access.options(), access.inbox_prefix(servers[0])
        bus = cls(inbox)
        try:
            connecting = bus._nats.connect(
                servers,
                name=name,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                ping_interval=10,
                error_cb=bus._note,
                skip_subject_validation=True,  # Every subject comes from `store.subjects`, which escapes.
                **options,
            )
            await within(patience, connecting)
        except (TimeoutError, OSError, nats.errors.Error) as error:
            reason = why_not(bus._last_error or error, bus._nats._server_info, access)
            raise UnavailableError(f"Cannot reach NATS at {redact(url)}: {reason}.") from None
        version = bus._nats.connected_server_version
        if (version.major, version.minor) < OLDEST_SERVER:
            await bus.close()
            raise SetupError(f"NATS at {redact(url)} is {version.major}.{version.minor}. Upgrade it to 2.14 or later.")
        await bus._open_mail(inbox)
        with suppress(nats.errors.Error):
            await bus._nats.flush(int(API_TIMEOUT))
        if bus._nats.is_deaf:
            await bus.close()
            raise NotPermittedError(
                f"This NATS user may not subscribe to its replies, under {inbox}. "
                "Set THREADLINE_NATS_INBOX to the NAME in the `_INBOX.NAME.>` that it is allowed."
            )
        return bus

    def mailbox(self) -> Mailbox:
        # A user who may answer some of this connection's requests must not be able to guess where the others' go.
        return Mailbox(self._mail_prefix + secrets.token_hex(10), self._mailboxes)

    async def _note(self, error: Exception) -> None:
        if self._mail_prefix and str(error) != str(self._last_error):
            log.warning("trouble with the NATS connection", reason=str(error) or type(error).__name__)
        # A server that refuses a login hangs up at once, and on some tries the reset overtakes its reason.
        if self._mail_prefix or not (isinstance(error, OSError) and type(self._last_error) is nats.errors.Error):
            self._last_error = error

    def now(self) -> float:
        return round(time.time(), 3)

    def unique(self) -> str:
        return f"{self._origin}{next(self._counter):x}"

    @property
    def is_connected(self) -> bool:
        return self._nats.is_connected

    async def close(self) -> None:
        await self._tasks.cancel()
        self._nats.write_everything()
        with suppress(nats.errors.Error, OSError, RuntimeError):
            await self._nats.close()

    async def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        if len(data) > MAX_MESSAGE_BYTES:
            self._nats.send(subject, b"", reply, {PARCEL_HEADER: await self._parcels.offer(data)})
        else:
            self._nats.send(subject, data, reply)

    async def publish_at_leisure(self, subject: str, data: bytes) -> None:
        self._nats.send_at_leisure(subject, data)

    async def subscribe(self, subject: str, handler: Handler, queue: str = "") -> Subscription:
        return self._nats.listen(subject, queue, handler)

    async def _api(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> Reply:
        async with self._turns:
            with self.mailbox() as mailbox:
                self._nats.send(subject, data, mailbox.subject, headers)
                packet = await mailbox.get(API_TIMEOUT)
        if packet is None:
            raise UnavailableError(f"NATS did not answer within {API_TIMEOUT:g} s.")
        if packet.nobody:
            raise UnavailableError("JetStream is not ready, or no Threadline service has created its streams yet.")
        return _replies.decode(packet.data)

    async def _manage(self, operation: str, request: dict[str, Any], *tolerated: int) -> Reply:
        reply = await self._api(f"$JS.API.{operation}", msgspec.json.encode(request))
        if reply.error and reply.error.err_code not in tolerated:
            raise explain(reply)
        return reply

    async def declare(self, stream: Stream, *, mind_schedules: bool = True) -> None:
        # Asking first matters: a full server refuses to create even a stream that it already has.
        if not await self.has_stream(stream.name):
            await self._manage(f"STREAM.CREATE.{stream.name}", stream_config(stream), NAME_IN_USE)
        if stream.schedules and mind_schedules and stream.name not in self._watched:
            self._watched.add(stream.name)
            self._tasks.spawn(revive_overdue(self._nats, stream.name, self._write))

    async def has_stream(self, name: str) -> bool:
        return not (await self._manage(f"STREAM.INFO.{name}", {}, NO_STREAM)).error

    async def replicate(self, stream: str, replicas: int) -> None:
        config = (await self._manage(f"STREAM.INFO.{stream}", {})).config
        if config.get("num_replicas", 1) < replicas:
            # Its consumers have no number of their own, so they follow.
            await self._manage(f"STREAM.UPDATE.{stream}", config | {"num_replicas": replicas})

    async def confirm_leader(self, stream: str) -> None:
        # It does not wait behind other requests, or a busy process would take itself to be cut off.
        answer = await self.request(f"$JS.API.STREAM.INFO.{stream}", b"", API_TIMEOUT)
        reply = _replies.decode(answer) if answer else None
        if reply and reply.error and reply.error.err_code == NO_STREAM:
            return
        if reply is None or reply.error or (reply.cluster and not reply.cluster.leader):
            raise UnavailableError(f"The stream {stream} has no leader that can be reached.")
        if reply.cluster and not has_majority(reply.cluster):
            raise DeposedError(f"The leader of the stream {stream} is cut off from the other NATS servers.")

    def follow_leader(self, stream: str) -> None:
        if self._nats._server_info.get("cluster") and not self._is_following:
            self._is_following = True
            self._tasks.spawn(stay_with_the_majority(self._nats, partial(self.confirm_leader, stream)))

    async def has_room(self, stream: str) -> bool:
        info = await self._manage(f"STREAM.INFO.{stream}", {})
        return not (info.state and is_near_limit(msgspec.convert(info.config, Limits), info.state))

    async def count(self, stream: str) -> int:
        state = (await self._manage(f"STREAM.INFO.{stream}", {})).state
        return state.messages if state else 0

    async def append(self, subject: str, data: bytes, expect: int | None = None) -> int:
        return await self._write(subject, data, None if expect is None else {EXPECT_HEADER: str(expect)})

    async def schedule(self, subject: str, data: bytes, due: float, target: str) -> None:
        when = datetime.fromtimestamp(due, UTC).isoformat().replace("+00:00", "Z")
        await self._write(subject, data, {SCHEDULE_HEADER: f"@at {when}", TARGET_HEADER: target})

    async def _write(self, subject: str, data: bytes, headers: dict[str, str] | None) -> int:
        reply = await self._api(subject, data, headers)
        for pause in SETTLING_PAUSES:
            if reply.error is None or reply.error.err_code != WRITE_UNDER_WAY:
                break
            await asyncio.sleep(pause)
            reply = await self._api(subject, data, headers)
        if reply.error:
            raise explain(reply)
        return reply.seq

    async def last(self, stream: str, pattern: str) -> Stored | None:
        return await self._get(stream, {"last_by_subj": pattern})

    async def next(self, stream: str, pattern: str, after: int) -> Stored | None:
        return await self._get(stream, {"seq": after + 1, "next_by_subj": pattern})

    async def _get(self, stream: str, request: dict[str, Any]) -> Stored | None:
        found = (await self._manage(f"STREAM.MSG.GET.{stream}", request, *NO_MESSAGE)).message
        return Stored(found.subject, found.seq, base64.b64decode(found.data)) if found else None

    async def read(self, stream: str, pattern: str, after: int, limit: int) -> list[Stored]:
        request = {"seq": after + 1, "next_by_subj": pattern, "batch": limit, "max_bytes": MAX_READ_BYTES}
        found: list[Stored] = []
        with self.mailbox() as mailbox:
            self._nats.send(f"$JS.API.DIRECT.GET.{stream}", msgspec.json.encode(request), mailbox.subject)
            while (packet := await mailbox.get(API_TIMEOUT)) and packet.sequence:
                found.append(Stored(packet.reply, packet.sequence, packet.data))
        if not found and (packet is None or packet.nobody):
            raise UnavailableError(f"NATS did not answer a read of the stream {stream}.")
        return found

    async def stored_at(self, stream: str, sequence: int) -> float | None:
        found = (await self._manage(f"STREAM.MSG.GET.{stream}", {"seq": sequence}, *NO_MESSAGE)).message
        return datetime.fromisoformat(found.time).timestamp() if found else None

    async def delete(self, stream: str, sequence: int, *, overwrite: bool = True) -> None:
        await self._manage(f"STREAM.MSG.DELETE.{stream}", {"seq": sequence, "no_erase": not overwrite}, *NO_MESSAGE)

    async def clear(self, stream: str) -> None:
        await self._manage(f"STREAM.PURGE.{stream}", {})

    async def consume(
        self, stream: str, name: str, pattern: str, handler: DeliveryHandler, *, lease: float, slots: int
    ) -> Consumer:
        request = {"stream_name": stream, "config": consumer_config(name, pattern, lease)}
        await self._manage(f"CONSUMER.CREATE.{stream}.{name}.{pattern}", request)
        consumer = PullConsumer(self, self._nats, self._tasks, f"{stream}.{name}", handler, slots)
        await consumer.start()
        return consumer
