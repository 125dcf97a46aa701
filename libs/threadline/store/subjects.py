"""The one place that names subjects and streams. docs/protocol.md describes them for other clients."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from threadline.bus import Stream
from threadline.core.thread import Address
from threadline.core.values import digest
from threadline.errors import SetupError

DEFAULT_NAMESPACE = "threadline"
DEFAULT_TENANT = "default"
NOBODY = "%%"
PADDING = "padding"
TICKET_LIFETIME = 6 * 3600.0

_RESERVED = re.compile(r"[^!-~]|[.*>%]")
_JOURNAL_MARK = "%%"
"""No thread's token begins so, since `token` writes `%` only before two hex digits."""


@lru_cache(maxsize=8192)
def token(name: str) -> str:
    """A user's name as one subject token. Percent-encodes `.`, `*`, `>`, `%` and all but visible ASCII."""
    return _RESERVED.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), name)


class Route(NamedTuple):
    """What an inbox subject says."""

    address: Address
    agent: str
    kind: str
    is_misspelt: bool
    """Whether `token` would write one of its names otherwise."""


class JournalName(NamedTuple):
    tenant: str
    kind: str
    name: str


class Subjects:
    def __init__(self, namespace: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", namespace):
            raise SetupError(f"The namespace {namespace!r} must be 1 to 64 letters, digits, '-' or '_'.")
        ns = self.namespace = namespace
        self.LOG = f"{ns}_LOG"
        self.INBOX = f"{ns}_INBOX"
        self.TIMERS = f"{ns}_TIMERS"
        self.TICKETS = f"{ns}_TICKETS"
        self.BLOBS = f"{ns}_BLOBS"
        self.SNAPSHOTS = f"{ns}_SNAPSHOTS"
        self.REGISTRY = f"{ns}_REGISTRY"
        self.LIMITS = f"{ns}_LIMITS"
        self.every_log = f"{ns}.log.*.*"
        self.every_inbox = f"{ns}.inbox.*.*.*.*"
        self.every_arrival = f"{ns}.arrived.*.*.*.*"
        self.every_fired_timer = f"{ns}.timer.fired.*.*.*"
        self.trial_write = f"{ns}.registry.trial"
        self.model_calls = f"{ns}.call.llm"
        self.embedding_calls = f"{ns}.call.embed"
        self.memory_calls = f"{ns}.call.memory"
        self.agent_checks = f"{ns}.call.agents"
        self.checkpoint_writes = f"{ns}.call.checkpoints"
        self.erasures = f"{ns}.erased"
        self.recent_logs = f"{ns}.call.logs"
        self.roll_call = f"{ns}.ping"
        self.streams = (
            Stream(self.LOG, self.every_log, echo=(self.every_log, f"{ns}.feed.*.*.commit")),
            Stream(self.TIMERS, f"{ns}.timer.>", "unacknowledged", schedules=True),
            Stream(
                self.INBOX,
                self.every_inbox,
                "unacknowledged",
                echo=(self.every_inbox, self.every_arrival),
                echo_data=False,
                source=(self.TIMERS, (self.every_fired_timer, f"{ns}.inbox.*.*.*.internal")),
            ),
            Stream(self.TICKETS, f"{ns}.ticket.*", max_age=TICKET_LIFETIME),
            Stream(self.BLOBS, f"{ns}.blob.*.*.*.*", "first"),
            Stream(self.SNAPSHOTS, f"{ns}.snapshot.*.*.*", "latest"),
            Stream(self.REGISTRY, f"{ns}.registry.>", "latest"),
            Stream(self.LIMITS, f"{ns}.limit.*", "latest", echo=(f"{ns}.limit.*", f"{ns}.limit.*.changed")),
        )

    def _of(self, kind: str, address: Address) -> str:
        return f"{self.namespace}.{kind}.{token(address.tenant)}.{token(address.thread)}"

    def log(self, address: Address) -> str:
        return self._of("log", address)

    def of_tenant(self, kind: Literal["log", "inbox"], tenant: str) -> str:
        return f"{self.namespace}.{kind}.{token(tenant)}.>"

    def journal(self, journal: JournalName) -> str:
        return f"{self.namespace}.log.{token(journal.tenant)}.{_JOURNAL_MARK}{journal.kind}:{token(journal.name)}"

    def journals(self, kind: str, name: str) -> str:
        """A pattern for that journal in every tenant."""
        return f"{self.namespace}.log.*.{_JOURNAL_MARK}{kind}:{token(name)}"

    def journal_feeds(self, kind: str, name: str) -> str:
        return f"{self.namespace}.feed.*.{_JOURNAL_MARK}{kind}:{token(name)}.commit"

    def feed(self, address: Address, kind: Literal["commit", "delta", "outcome", "*"] = "commit") -> str:
        return f"{self._of('feed', address)}.{kind}"

    def tenant_feed(self, tenant: str) -> str:
        return f"{self.namespace}.feed.{token(tenant)}.*.commit"

    def deltas(self, address: Address) -> str:
        return self.feed(address, "delta")

    def blob(self, address: Address, digest: str) -> str:
        """Its pieces are one token below."""
        return f"{self._of('blob', address)}.{token(digest)}"

    def blobs(self, address: Address) -> str:
        return f"{self._of('blob', address)}.*.*"

    def padding(self, time: str) -> str:
        """Filler in the inbox, under a tenant and an agent that no name can spell."""
        return f"{self.namespace}.inbox.{NOBODY}.{NOBODY}.{time}.{PADDING}"

    def snapshot(self, address: Address) -> str:
        """Its pieces are one token below."""
        return self._of("snapshot", address)

    def inbox(self, address: Address, agent: str | None, kind: Literal["command", "internal", "*"]) -> str:
        """With no `agent`, a pattern for all of them."""
        addressee = "*" if agent is None else token(agent)
        return f"{self.namespace}.inbox.{token(address.tenant)}.{addressee}.{token(address.thread)}.{kind}"

    def agent_inbox(self, agent: str) -> str:
        return f"{self.namespace}.inbox.*.{token(agent)}.*.*"

    def consumer(self, agent: str) -> str:
        """Also a folder's name on the server, so it stays short and plain."""
        return f"{re.sub('[^A-Za-z0-9_-]', '_', agent)}-{digest(agent)[:8]}"

    def timer(self, address: Address, key: str) -> str:
        return f"{self._of('timer.set', address)}.{key}"

    def timer_target(self, address: Address, agent: str) -> str:
        return f"{self.namespace}.timer.fired.{token(address.tenant)}.{token(agent)}.{token(address.thread)}"

    def inbox_of_timer(self, target: str) -> str:
        """As the inbox renames what it takes from the timers."""
        return f"{self.namespace}.inbox.{target.split('.', 3)[3]}.internal"

    def ticket(self, key: str, attempt: int) -> str:
        return f"{self.namespace}.ticket.{key}-{attempt}"

    def holder(self, key: str, attempt: int) -> str:
        return f"{self.namespace}.holder.{key}-{attempt}"

    def tool_calls(self, toolbox: str) -> str:
        return f"{self.namespace}.call.tools.{token(toolbox)}"

    def kept_call(self, name: str) -> str:
        return f"{self.namespace}.call.kept.{token(name)}"

    def registry(self, kind: str, name: str | None) -> str:
        """With no `name`, a pattern for all of that kind."""
        return f"{self.namespace}.registry.{kind}.{'*' if name is None else token(name)}"

    def limit(self, provider: str) -> str:
        return f"{self.namespace}.limit.{token(provider)}"

    def limit_changed(self, provider: str) -> str:
        return f"{self.limit(provider)}.changed"

    def breaker(self, tenant: str, name: str) -> str:
        """Beside the providers' limits, under a token that no provider's name can have."""
        return f"{self.namespace}.limit.%%breaker:{token(tenant)}%%{token(name)}"

    def ping(self, service: str) -> str:
        return f"{self.namespace}.ping.{service}"

    def ping_agent(self, name: str) -> str:
        return f"{self.namespace}.ping.agent.{token(name)}"

    def ping_overtaker(self, sequence: int) -> str:
        """Answered by a worker that drives a thread before this inbox message is delivered. No name is spelt so."""
        return f"{self.namespace}.ping.agent.%%{sequence}"

    def ping_toolbox(self, name: str) -> str:
        """Apart from its calls, so that whoever may ask if it is there cannot thereby call it."""
        return f"{self.namespace}.ping.toolbox.{token(name)}"


def address_of(subject: str) -> Address:
    """The thread that a log subject names."""
    _, _, tenant, thread = subject.split(".")
    return Address(unquote(tenant), unquote(thread))


def journal_of(subject: str) -> JournalName | None:
    """The journal that a log subject names, unless it is a thread's."""
    _, _, tenant, last = subject.split(".")
    if not last.startswith(_JOURNAL_MARK):
        return None
    kind, _, name = last.removeprefix(_JOURNAL_MARK).partition(":")
    return JournalName(unquote(tenant), kind, unquote(name))


def route_of(subject: str) -> Route:
    """What an inbox or arrival subject names."""
    _, _, *written, kind = subject.split(".")
    tenant, agent, thread = names = [unquote(each) for each in written]
    return Route(Address(tenant, thread), agent, kind, [token(name) for name in names] != written)
