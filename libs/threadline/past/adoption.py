"""Taking over a thread whose commits came from another log, by an import or a restore.

That log may have gone on past them, and its inbox, timers and tickets did not come along. So nothing is assumed:

    a run that has not ended    is dormant: paused, with no timer set and no step sent, until a person resumes it
    a tool that may have acted  is lost, and so an unknown outcome
    a letter on its way         is found again in its sender's record when its receiver wakes
    a child                     is started again, which is harmless if it exists, and woken with its parent
"""

from collections.abc import Iterator
from typing import Literal

from threadline.core import asking
from threadline.core import events as ev
from threadline.core.commands import Letter
from threadline.core.draft import Draft
from threadline.core.letters import signed
from threadline.core.run_state import DORMANT
from threadline.core.steps import needs_ticket
from threadline.core.thread import Thread
from threadline.past.recording import Recording

Cause = Literal["import", "restore"]

_WORDS = {"import": "imported", "restore": "restored"}


def is_needed(thread: Thread) -> bool:
    return bool(thread.queue or thread.outbox or thread.rejections)


def adopt(draft: Draft, cause: Cause) -> None:
    thread = draft.thread
    draft.add(ev.Adopted(cause))
    for run in map(thread.runs.__getitem__, thread.queue):
        for step in run.own_steps:
            if step.state == "running" and needs_ticket(step.effect):
                draft.add(ev.StepLost(run.id, step.id, f"It had not reported when the thread was {_WORDS[cause]}."))
        if run.dormancy is None:
            text = f"Paused, since it was {_WORDS[cause]}. It may have gone further than its record shows."
            asking.ask(draft, run, f"{DORMANT}{thread.position}", "paused", text)


def letters_of(sender: Recording, receiver: str) -> Iterator[Letter]:
    """All that the sender's events have ever called for in that thread's inbox, in order."""
    thread = Thread(sender.address)
    for entry in sender.entries():
        thread.apply(entry.event, entry.at)
        yield from (signed(each, sender.agent or "") for each in thread.outbox if each.thread == receiver)
        thread.outbox.clear()
