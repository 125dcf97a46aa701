"""Which worker may write to a thread.

A commit is appended only if the thread's last commit is still the one that its writer read. That is the only lock. The
lease is an inbox message that has not been acknowledged: whoever holds it drives the thread, and its redelivery is how
a dead worker is noticed. So these must hold:

- A thread with work to do has an unacknowledged inbox message.
- An acknowledgement rests on a commit, never on what a worker believes.
- A worker that loses a commit says nothing more about its message, since the server would honour it.
- Nobody appends after a tombstone. Reading one as the last commit raises `ErasedError`, so there is nothing to judge.
"""

from enum import Enum, auto

from threadline.core.events import IMPORTING, Commit

MAX_CLAIMS = 5
"""After this many takeovers in a row that got nowhere, the run is parked."""


class Verdict(Enum):
    ACKNOWLEDGE = auto()
    """The message has been applied, and is not the lease."""
    CLAIM = auto()
    DEFER = auto()
    """Another message is the lease. Its holder will apply this one."""
    REJECT = auto()
    """The thread is another agent's."""


def judge(head: Commit | None, agent: str, message: int, *, lease_is_gone: bool = False) -> Verdict:
    """What a worker for `agent` does with inbox sequence `message`, given the thread's last commit."""
    if head is None:
        return Verdict.CLAIM
    if head.lease == IMPORTING:
        return Verdict.DEFER
    if head.agent not in (None, agent):
        # The cursor counts another agent's inbox, so it says nothing about this message.
        return Verdict.REJECT
    if head.cursor >= message and head.lease != message:
        return Verdict.ACKNOWLEDGE
    if head.lease in (None, message) or lease_is_gone:
        return Verdict.CLAIM
    return Verdict.DEFER
