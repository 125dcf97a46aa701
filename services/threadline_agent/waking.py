"""Gives a run that wakes from an import or a restore the letters that were lost on their way to it."""

from contextlib import suppress
from functools import partial

from threadline.core import admission, children
from threadline.core import events as ev
from threadline.core.commands import Answer, Asked, Cancel, Letter, Returned, Settled
from threadline.core.draft import Draft
from threadline.core.run_state import DORMANT, RunState
from threadline.core.steps import CallAgent
from threadline.core.thread import Address
from threadline.errors import ErasedError
from threadline.past.adoption import letters_of
from threadline.store import Store
from threadline.tasks import persist


async def catch_up(store: Store, draft: Draft, *, by_parent: bool) -> None:
    """For each run that the draft wakes. A letter that had arrived changes nothing."""
    thread = draft.thread
    woken = [
        thread.runs[event.run]
        for event in draft.events
        if isinstance(event, ev.StepCompleted) and event.step.startswith(DORMANT)
    ]
    for run in woken:
        # A parent that wakes its child has not cancelled it. So a wide fan-out is not read once for each child.
        if run.parent is not None and (run.asks or not by_parent):
            for letter in await _letters(store, thread.address, run.parent.thread):
                if isinstance(said := letter.content, Answer | Cancel) and not admission.objection(thread, said):
                    admission.admit(draft, 0, said)
        for child in _children(thread.address, run):
            for letter in await _letters(store, thread.address, child):
                if isinstance(letter.content, Returned | Asked | Settled):
                    children.hear(draft, letter.content)


def _children(address: Address, run: RunState) -> list[str]:
    """Those that have yet to say what they spent."""
    calls = {id: step.effect.thread for id, step in run.steps.items() if isinstance(step.effect, CallAgent)}
    return [calls.get(id) or address.child(run.id, id) for id in run.progress.children]


async def _letters(store: Store, receiver: Address, sender: str) -> list[Letter]:
    with suppress(ErasedError):
        if recording := await persist(partial(store.log.recording, Address(receiver.tenant, sender))):
            return list(letters_of(recording, receiver.thread))
    return []
