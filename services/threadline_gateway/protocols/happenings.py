"""What `narration` tells, in terms that belong to no protocol.

    Opened                      first, once the request is accepted
    StateIs                     once the run has started, and before any of the following
    ReplyBegan                  then Thought, Said and Retracted in any order, then Called, then ReplyEnded
    Returned                    for a call, at some time after its reply has ended
    StatePatched, Asked, Answered
    Ended                       last, with no reply open

Replies never overlap. Ids are the same through every gateway, and differ between runs and threads.
"""

from typing import Any

from msgspec import Struct

from threadline.core.runs import Run, Waiting
from threadline.core.steps import Patch, ToolOutput
from threadline.core.values import Failure


class Opened(Struct, frozen=True):
    run: Run


class StateIs(Struct, frozen=True):
    state: dict[str, Any]


class StatePatched(Struct, frozen=True):
    patch: Patch


class ReplyBegan(Struct, frozen=True):
    """A model's reply, or the output of a run whose model did not say it: a workflow's, a typed one or a hook's."""

    reply: str


class Thought(Struct, frozen=True):
    reply: str
    text: str


class Said(Struct, frozen=True):
    """The pieces since the reply began, or was last `Retracted`, join to exactly its text. None is empty."""

    reply: str
    text: str


class Retracted(Struct, frozen=True):
    """What this reply has `Said` is void: its model failed, or began again in other words.

    It also comes after the reply has ended, if the reply is to be given again or a hook has replaced the output.
    """

    reply: str


class Called(Struct, frozen=True):
    reply: str
    call: str
    tool: str
    arguments: dict[str, Any] | str
    """The model's own text, if that is no JSON object."""


class ReplyEnded(Struct, frozen=True):
    reply: str


class Returned(Struct, frozen=True):
    call: str
    tool: str
    outcome: ToolOutput | Failure

    @property
    def text(self) -> str:
        return self.outcome.message if isinstance(self.outcome, Failure) else self.outcome.text

    @property
    def is_denied(self) -> bool:
        return isinstance(self.outcome, Failure) and self.outcome.code == "denied"


class Asked(Struct, frozen=True):
    """An item that waits now. One that was answered before the telling began is left out."""

    item: Waiting
    called: Called | None
    """The call that it holds up, unless a child or a workflow asks. That may have been before the telling began."""

    @property
    def call(self) -> str | None:
        return None if self.called is None else self.called.call


class Answered(Struct, frozen=True):
    """An item that was `Asked` waits no longer."""

    item: str


class Ended(Struct, frozen=True):
    """The run has ended, or waits for a person."""

    run: Run


Happening = (
    Opened
    | StateIs
    | StatePatched
    | ReplyBegan
    | Thought
    | Said
    | Retracted
    | Called
    | ReplyEnded
    | Returned
    | Asked
    | Answered
    | Ended
)
