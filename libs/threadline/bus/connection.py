"""nats-py's connection, with a shorter path for each message.

nats-py still connects, authenticates, parses, pings and reconnects. But it gives each subscription a task and a queue,
and each write a future and a second task, which together cost more than the rest of a step. This overrides private
parts of it, so its version is pinned, and tests/bus must pass on the next one.
"""

import asyncio
import re
import secrets
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import nats.errors
import structlog
from nats.aio.client import DEFAULT_FLUSH_TIMEOUT, Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.protocol.parser import PERMISSIONS_ERR

from threadline.bus.base import API_TIMEOUT, Handler, Mailbox, Packet
from threadline.bus.parcels import PARCEL_HEADER, Parcels
from threadline.errors import NotPermittedError

log = structlog.get_logger()

MAX_UNSENT_BYTES = 128 * 1024 * 1024
"""What may wait for a server that is down or does not read. More is dropped, as any packet may be."""

LEISURE_SECONDS = 0.05
"""How long a write that is in no hurry waits for company. A write costs far more than the bytes in it."""

BUSY = 16
GATHER_SECONDS = 0.002
"""With more than `BUSY` new subscriptions and awaited replies, a write waits this long for others. Everything
downstream then works in batches, which saves more time than the wait takes."""

NEW_SECONDS = 1.0
"""An older subscription is no sign of work: an idle service has one for each agent, toolbox or open stream."""

_SEQUENCE = re.compile(rb"\r\nNats-Sequence: (\d+)")
_ORIGIN = re.compile(rb"\r\nNats-Subject: ([^\r]+)")
_PARCEL = re.compile(rb"\r\n%b: ([^\r]+)" % PARCEL_HEADER.encode())


class Connection(Client):
    def __init__(self, mailboxes: Mapping[str, Mailbox], parcels: Parcels, inbox: str) -> None:
        super().__init__()
        self._inbox = inbox
        self.is_deaf = False
        """Whether the server has refused it a subscription to its own replies."""
        self._mailboxes = mailboxes
        self._parcels = parcels
        self._loop = asyncio.get_running_loop()
        self._handlers: dict[int, Handler] = {}
        self._made_at: OrderedDict[int, float] = OrderedDict()
        """For the subscriptions that may still be new."""
        self._leisurely: list[bytes] = []
        self._is_write_due = False
        self._is_leisure_due = False

    def new_inbox(self) -> str:
        return f"{self._inbox}.{secrets.token_hex(12)}"

    def send(self, subject: str, data: bytes, reply: str = "", headers: dict[str, str] | None = None) -> None:
        if mailbox := self._mailboxes.get(reply):
            mailbox.asked = subject
        if headers is None:
            self._queue(b"PUB %b %b %d\r\n%b\r\n" % (subject.encode(), reply.encode(), len(data), data))
        else:
            head = "".join(
                ["NATS/1.0\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"]
            ).encode()
            sizes = (len(head), len(head) + len(data))
            self._queue(b"HPUB %b %b %d %d\r\n%b%b\r\n" % (subject.encode(), reply.encode(), *sizes, head, data))
        if not self._is_write_due:
            self._is_write_due = True
            if self._is_busy():
                self._loop.call_later(GATHER_SECONDS, self._write)
            else:
                self._loop.call_soon(self._write)

    def _is_busy(self) -> bool:
        made_at, long_ago = self._made_at, self._loop.time() - NEW_SECONDS
        while made_at and next(iter(made_at.values())) <= long_ago:
            made_at.popitem(last=False)
        return len(made_at) + len(self._mailboxes) > BUSY

    def send_at_leisure(self, subject: str, data: bytes) -> None:
        self._leisurely.append(b"PUB %b %d\r\n%b\r\n" % (subject.encode(), len(data), data))
        self._write_at_leisure()

    def listen(self, subject: str, queue: str, handler: Handler) -> "Listener":
        """The server learns of it before anything that is sent later."""
        self._sid += 1
        self._subs[self._sid] = Subscription(self, self._sid, subject, queue)  # For nats-py to renew on reconnecting.
        self._handlers[self._sid] = handler
        self._made_at[self._sid] = self._loop.time()
        self._tell(b"SUB %b %b %d\r\n" % (subject.encode(), queue.encode(), self._sid))
        return Listener(self, self._sid)

    def stop_listening(self, sid: int, *, drop_the_rest: bool) -> None:
        self._made_at.pop(sid, None)
        if self._subs.pop(sid, None):
            self._tell(b"UNSUB %d\r\n" % sid)
        if drop_the_rest:
            self._handlers.pop(sid, None)

    def _tell(self, command: bytes) -> None:
        self._pending.append(command)
        self._pending_data_size += len(command)
        self._write_at_leisure()

    def _queue(self, command: bytes) -> None:
        if self._pending_data_size < MAX_UNSENT_BYTES:
            self._pending.append(command)
            self._pending_data_size += len(command)

    def _write_at_leisure(self) -> None:
        if not self._is_leisure_due:
            self._is_leisure_due = True
            self._loop.call_later(LEISURE_SECONDS, self.write_everything)

    def write_everything(self) -> None:
        self._is_leisure_due = False
        for command in self._leisurely:
            self._queue(command)
        self._leisurely.clear()
        self._write()

    def _write(self) -> None:
        self._is_write_due = False
        if not self._pending or self.is_closed:
            return
        writer = getattr(self._transport, "_io_writer", None)
        if not self.is_connected or (writer and writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES):
            self._write_at_leisure()
            return
        data, self._pending, self._pending_data_size = b"".join(self._pending), [], 0
        assert self._transport is not None
        if writer is None:  # A WebSocket, which sends only when it is drained.
            self._pending, self._pending_data_size = [data], len(data)
            self._flushing = self._loop.create_task(self._flush_pending())
        elif not writer.transport.is_closing():
            writer.write(data)

    async def flush(self, timeout: int = DEFAULT_FLUSH_TIMEOUT) -> None:
        # nats-py writes its PING ahead of what it has buffered, so its PONG would prove nothing about that. A drain
        # that trusted it would stop listening before the server had stopped sending.
        self.write_everything()
        await super().flush(timeout)

    async def move_on(self) -> None:
        """To the next server."""
        self.options["dont_randomize"] = True  # A shuffle could put this one first again.
        writer = getattr(self._transport, "_io_writer", None)
        await self.force_reconnect()
        if writer:
            writer.transport.abort()  # A close would wait for a server that may never read.

    async def _process_err(self, err_msg: str) -> None:
        # On an error that it does not know nats-py closes for good, which would leave a service alive but deaf.
        error = nats.errors.Error("nats: " + err_msg.strip("'"))
        if PERMISSIONS_ERR not in err_msg:
            await self._error_cb(error)
            await self._process_op_err(error)
        elif f'subscription to "{self._inbox.lower()}.' in err_msg:
            self.is_deaf = True
        elif not self._refuse_requests(err_msg):
            await self._error_cb(error)

    def _refuse_requests(self, violation: str) -> bool:
        """The server names only the subject, which it quotes and nats-py puts in lower case."""
        found = re.search(r'publish to "(.*)"', violation)
        subject = found and re.sub(r"\\(.)", r"\1", found[1])
        refused = [mailbox for mailbox in self._mailboxes.values() if mailbox.asked.lower() == subject]
        for mailbox in refused:
            mailbox.refuse(
                NotPermittedError(
                    f"This NATS user may not publish to {mailbox.asked}. "
                    "Connect as one that may, such as `operator`: docs/security.md lists them."
                )
            )
        return bool(refused)

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        handler = self._handlers.get(sid)
        if handler is None:
            await super()._process_msg(sid, subject, reply, data, headers)
            return
        # The server takes any bytes in a subject, and an error here would end the connection's reading for good.
        name = subject.decode(errors="replace")
        try:
            if not headers:
                await handler(Packet(name, data, reply.decode(errors="replace")))
            elif sequence := _SEQUENCE.search(headers):
                # An echo keeps its own subject. A direct read arrives at a mailbox, and names the stored one.
                origin = _ORIGIN.search(headers)
                await handler(
                    Packet(name, data, origin[1].decode(errors="replace") if origin else "", int(sequence[1]))
                )
            elif parcel := _PARCEL.search(headers):
                self._parcels.collect(parcel[1].decode(), Packet(name, b"", reply.decode()), handler)
            else:
                await handler(Packet(name, data, reply.decode(), 0, headers.startswith(b"NATS/1.0 503")))
        except Exception:
            log.exception("a subscriber failed", subject=name)

    def _build_message(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: Any) -> Msg:
        return Msg(self, subject.decode(errors="replace"), reply.decode(errors="replace"), data, headers, _sid=sid)


class Listener:
    def __init__(self, connection: Connection, sid: int) -> None:
        self._connection = connection
        self._sid = sid

    async def unsubscribe(self) -> None:
        self._connection.stop_listening(self._sid, drop_the_rest=True)

    async def drain(self) -> None:
        self._connection.stop_listening(self._sid, drop_the_rest=False)
        with suppress(nats.errors.Error, TimeoutError):
            await self._connection.flush(int(API_TIMEOUT))
        await self.unsubscribe()
