"""What a thread's owner and an executor say to each other. None of it is stored.

owner                                executor
Call, to a queue group          ->   subscribes to the attempt's holder subject, takes the ticket, works
Probe, each second              ->   Working, or the Report again. Later replies go where the probe came from.
                                <-   Report
Probe with no reply subject     ->   keeps waiting: the owner has the Report, and its commit is slow
Confirm, once it is committed   ->   forgets the attempt. With no Confirm, it puts the Report in the inbox.
Abandon                         ->   stops working

An empty message to the queue group asks whether any executor is there, and is answered with Working. An empty
reply to a Call says that this executor has left it for another, and counts as finding none.
"""

from typing import Any, Literal

from threadline.core.messages import Message, Prompt
from threadline.core.spending import Allowance
from threadline.core.steps import CallTool, Exchange, Fetch, Kind, ListTools, Reconcile
from threadline.core.thread import Address
from threadline.core.values import Record


class ModelRequest(Kind, frozen=True, tag="model"):
    prompt: Prompt
    messages: list[Message]
    allowance: Allowance | None = None
    quiet: bool = False
    """No deltas are to be sent: hooks have yet to pass the reply, or it is not for the user."""


Request = ModelRequest | CallTool | Reconcile | ListTools | Fetch


class Call(Record, frozen=True):
    tenant: str
    thread: str
    agent: str
    run: str
    step: str
    attempt: int
    expires: float
    """An executor does not begin a call that reaches it after this time."""
    request: Request
    user: str | None = None
    metadata: dict[str, Any] = {}
    state: dict[str, Any] = {}
    """The thread's, for a tool."""
    exchanges: tuple[Exchange, ...] = ()
    """What earlier attempts at this call asked of a person, and were told."""
    owner: str | None = None
    """The agent whose inbox the thread uses, if it has handed the thread to `agent`."""
    traceparent: str | None = None
    """Names the span of the run, if it is traced."""
    tool_call: str | None = None
    """The model's id for the call, for its span."""
    declared: bool = False
    """The owner's code has this tool. So an executor that lacks it is of another version, and leaves it to others."""

    @property
    def address(self) -> Address:
        return Address(self.tenant, self.thread)

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt. A `Reconcile` gets the key of the call that it inquires into."""
        return self.address.key(self.run, self.request.of if isinstance(self.request, Reconcile) else self.step)


class Probe(Record, frozen=True, tag="probe"):
    pass


class Confirm(Record, frozen=True, tag="confirm"):
    pass


class Abandon(Record, frozen=True, tag="abandon"):
    pass


Signal = Probe | Confirm | Abandon


class Working(Record, frozen=True, tag="working"):
    pass


class Delta(Record, frozen=True, forbid_unknown_fields=False):
    """A piece of a model's reply, as it is written. Any may be lost, and the committed reply supersedes them all.

    `reset` tells a reader to drop what it has of this step, as does a higher `attempt`. `progress` is a
    tool's latest word on how far it has got.
    """

    run: str
    step: str
    attempt: int
    kind: Literal["text", "reasoning", "reset", "progress"]
    text: str = ""
    offset: int = 0
    """How many characters (code points) of this kind came before it, since the last reset. It shows a gap."""
