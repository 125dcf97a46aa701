"""What Threadline asks of a bus. tests/bus holds both implementations to it."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from threadline.errors import ThreadlineError

MAX_MESSAGE_BYTES = 512 * 1024
"""The most in one stored message. A stock NATS server allows 1 MB with headers."""

MAX_PACKET_BYTES = 64 * 1024 * 1024
"""The most that `publish` carries."""

API_TIMEOUT = 5.0
"""How long a stream operation waits for its answer."""

MAX_MAIL = 4096
"""How many unread packets a mailbox keeps."""


class WrongSequenceError(ThreadlineError):
    """The subject's last message is not the expected one."""


class Packet(NamedTuple):
    """A message in transit. It is delivered at most once, and may be lost."""

    subject: str
    data: bytes
    reply: str = ""
    sequence: int = 0
    """Where the message is stored, if this is a stream's echo of it."""
    nobody: bool = False
    """True for the bus's own reply that no one subscribes to the subject."""


class Stored(NamedTuple):
    subject: str
    sequence: int
    data: bytes


@dataclass(frozen=True)
class Stream:
    """Refuses writes when it is full. Each pair is a pattern and what it is renamed to, with `*` kept in order."""

    name: str
    subjects: str
    keep: Literal["all", "first", "latest", "unacknowledged"] = "all"
    """With "first" and "latest" a subject has one message. Write the former only with `expect=0`."""
    max_age: float | None = None
    first_sequence: int = 1
    echo: tuple[str, str] | None = None
    """Publish each message again once it is stored."""
    echo_data: bool = True
    schedules: bool = False
    source: tuple[str, tuple[str, str]] | None = None
    """Take over the matching messages of the named stream."""
    replicas: int = 1


class Subscription(Protocol):
    async def unsubscribe(self) -> None: ...

    async def drain(self) -> None:
        """Unsubscribe, and first handle what is already on its way."""


class Delivery(Protocol):
    """A message lent by a consumer. It is lent again unless it is acknowledged, or kept alive, within the lease."""

    message: Stored
    count: int
    """1 on the first delivery."""

    async def acknowledge(self) -> None: ...

    async def keep(self) -> None: ...

    async def give_back(self, delay: float) -> None: ...


class Consumer(Protocol):
    async def stop(self) -> None:
        """Ask for no more. Handlers that have begun go on."""


Handler = Callable[[Packet], Awaitable[None]]
DeliveryHandler = Callable[[Delivery], Coroutine[Any, Any, None]]


class Mailbox:
    """A private subject for replies. It is cheap: all of a connection's mailboxes share one subscription."""

    def __init__(self, subject: str, registry: dict[str, "Mailbox"]) -> None:
        self.subject = subject
        self._registry = registry
        self._mail: deque[Packet] = deque(maxlen=MAX_MAIL)
        self._reader: asyncio.Future[None] | None = None
        self._refusal: Exception | None = None
        self.asked = ""
        """The subject of the last request whose replies come here, if the bus may have to refuse it."""

    def __enter__(self) -> Self:
        self._registry[self.subject] = self
        return self

    def __exit__(self, *_: object) -> None:
        del self._registry[self.subject]

    @property
    def is_full(self) -> bool:
        return len(self._mail) == MAX_MAIL

    def put(self, packet: Packet) -> None:
        self._mail.append(packet)
        self._wake()

    def refuse(self, error: Exception) -> None:
        self._refusal = error
        self._wake()

    async def get(self, timeout: float) -> Packet | None:
        """The next packet, or None if none comes in time. Raises if the bus refused the request."""
        if not self._mail and not self._refusal:
            loop = asyncio.get_running_loop()
            self._reader = loop.create_future()
            timer = loop.call_later(timeout, self._wake)
            try:
                await self._reader
            finally:
                timer.cancel()
        if self._refusal:
            raise self._refusal
        return self._mail.popleft() if self._mail else None

    def _wake(self) -> None:
        if self._reader is not None and not self._reader.done():
            self._reader.set_result(None)


class Bus(ABC):
    """One connection. It is also its process's clock and source of ids, so that a simulation can supply both.

    A stream operation raises `UnavailableError` if no answer comes, in which case a write may still have happened.
    """

    def __init__(self) -> None:
        self._mailboxes: dict[str, Mailbox] = {}
        self._mail_prefix = ""
        self._mail_count = 0

    async def _open_mail(self, inbox: str = "_INBOX") -> None:
        self._mail_prefix = f"{inbox}.{self.unique()}."
        await self.subscribe(f"{self._mail_prefix}*", self._sort_mail)

    async def _sort_mail(self, packet: Packet) -> None:
        if mailbox := self._mailboxes.get(packet.subject):
            mailbox.put(packet)

    def mailbox(self) -> Mailbox:
        self._mail_count += 1
        return Mailbox(f"{self._mail_prefix}{self._mail_count}", self._mailboxes)

    async def request(self, subject: str, data: bytes, timeout: float) -> bytes | None:
        """The first reply, or None if nobody subscribes or none comes in time."""
        with self.mailbox() as mailbox:
            await self.publish(subject, data, mailbox.subject)
            reply = await mailbox.get(timeout)
        return None if reply is None or reply.nobody else reply.data

    @abstractmethod
    def now(self) -> float:
        """Seconds since the Unix epoch."""

    @abstractmethod
    def unique(self) -> str:
        """A subject token that no process has made before."""

    @property
    @abstractmethod
    def is_connected(self) -> bool: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def publish(self, subject: str, data: bytes, reply: str = "") -> None: ...

    async def publish_at_leisure(self, subject: str, data: bytes) -> None:
        """Publish a small packet within a moment, in no order with others, if that is cheaper."""
        await self.publish(subject, data)

    @abstractmethod
    async def subscribe(self, subject: str, handler: Handler, queue: str = "") -> Subscription:
        """`handler` may publish, but must wait for nothing. One member of a `queue` gets each packet."""

    @abstractmethod
    async def declare(self, stream: Stream, *, mind_schedules: bool = True) -> None:
        """Create the stream. One that exists is left as its operator has set it.

        With `mind_schedules`, this connection from now on sets again those that the server has dropped.
        """

    async def has_stream(self, name: str) -> bool:
        """True only if it is known to exist."""
        return False

    async def replicate(self, stream: str, replicas: int) -> None:  # noqa: B027
        """Keep the stream and its consumers on at least this many servers. It never lowers the number."""

    async def confirm_leader(self, stream: str) -> None:  # noqa: B027
        """Raises `UnavailableError` unless the server that answers for the stream cannot have been replaced."""

    def follow_leader(self, stream: str) -> None:  # noqa: B027
        """From now on, leave any server of a cluster through which this stream's leader cannot be reached."""

    async def has_room(self, stream: str) -> bool:
        """False if the stream is at or near a limit of its own. A limit on the whole server shows only in a write."""
        return True

    @abstractmethod
    async def count(self, stream: str) -> int:
        """How many messages it holds."""

    @abstractmethod
    async def append(self, subject: str, data: bytes, expect: int | None = None) -> int:
        """Store a message and give its sequence. With `expect`, only if that is its subject's last (0 for none)."""

    @abstractmethod
    async def schedule(self, subject: str, data: bytes, due: float, target: str) -> None:
        """Append `data` to `target` at `due`. This replaces whatever was scheduled under `subject`."""

    @abstractmethod
    async def last(self, stream: str, pattern: str) -> Stored | None:
        """The last match, by the stream's leader. One that is cut off answers for some seconds after it is replaced.

        So what must be right rests on a write with `expect`, or on `confirm_leader`.
        """

    @abstractmethod
    async def next(self, stream: str, pattern: str, after: int) -> Stored | None:
        """The first match after a sequence, by the stream's leader."""

    @abstractmethod
    async def read(self, stream: str, pattern: str, after: int, limit: int) -> list[Stored]:
        """Up to `limit` matches after a sequence, in order and with no gap. It may stop short of the newest."""

    @abstractmethod
    async def stored_at(self, stream: str, sequence: int) -> float | None:
        """When a message was stored, on the server's clock. None if it is gone."""

    @abstractmethod
    async def delete(self, stream: str, sequence: int, *, overwrite: bool = True) -> None:
        """With `overwrite`, its bytes leave the disk now, at the cost of writing their whole file again."""

    @abstractmethod
    async def clear(self, stream: str) -> None:
        """Delete every message, and the files that held them."""

    @abstractmethod
    async def consume(
        self, stream: str, name: str, pattern: str, handler: DeliveryHandler, *, lease: float, slots: int
    ) -> Consumer:
        """Share the matches among all consumers of this name. At most `slots` handlers run at once here."""
