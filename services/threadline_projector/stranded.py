"""Threads that have work to do, and nothing on its way that would wake them.

Each test reads in the order in which a message travels, and ends by finding the thread's last commit unchanged. So one
that is only on its way is never taken for lost.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, NamedTuple

from threadline.core import admission
from threadline.core import events as ev
from threadline.core.commands import Alarm, Letter, Returned, Spawn
from threadline.core.steps import CallAgent
from threadline.core.thread import Address, Thread
from threadline.core.values import encode
from threadline.past.adoption import letters_of
from threadline.store import Store
from threadline.store.log import Head

_NUDGE = Alarm("", "", 0)
"""No run has that id, so the owner takes the thread and applies nothing."""


class Strand(NamedTuple):
    kind: Literal["stranded", "lost_timer", "lost_letter", "unfinished_import"]
    detail: str
    mend: Callable[[], Awaitable[object]] | None
    """Safe to repeat, and on a thread that has moved since."""


class Unfinished:
    """Follows the log, and keeps only the threads that are held or have a run that has not ended."""

    def __init__(self) -> None:
        self.threads: dict[Address, set[str]] = {}

    def see(self, address: Address, commit: ev.Commit) -> None:
        runs = self.threads.setdefault(address, set())
        for event in commit.events:
            if isinstance(event, ev.RunQueued):
                runs.add(event.run)
            elif isinstance(event, ev.RunCompleted | ev.RunFailed | ev.RunCancelled | ev.RunJoined):
                runs.discard(event.run)
        if not runs and commit.lease is None:
            del self.threads[address]


async def examine(store: Store, address: Address) -> list[Strand]:
    head = await store.log.head(address)
    if head is None or (agent := head.commit.agent) is None:
        return []
    if head.commit.lease == ev.IMPORTING:
        return [
            Strand(
                "unfinished_import",
                "An import or a restore has copied part of it. If none is under way, run that again.",
                None,
            )
        ]
    if head.commit.lease is not None:
        detail = "It has work to do, and the inbox has no message for it."
        strands = [Strand("stranded", detail, partial(store.inbox.send, address, agent, _NUDGE))]
    else:
        thread = (await store.log.load(address, head)).thread
        strands = await _lost_timers(store, thread, agent) + await _lost_letters(store, thread)
    return strands if strands and await _is_still(store, address, head) else []


async def _is_still(store: Store, address: Address, head: Head | None) -> bool:
    """Whether no message would move the thread from this commit, and none has."""
    commit = head.commit if head else None
    if await store.inbox.newest(address, commit.agent if commit else None) > (commit.cursor if commit else 0):
        return False
    if commit and commit.lease is not None:
        pattern = store.subjects.inbox(address, commit.agent, "*")
        held = await store.bus.next(store.subjects.INBOX, pattern, commit.lease - 1)
        if held is not None and held.sequence == commit.lease:
            return False
    return await store.log.head(address) == head


async def _lost_timers(store: Store, thread: Thread, agent: str) -> list[Strand]:
    bus, subjects, address = store.bus, store.subjects, thread.address
    strands = []
    for alarm in admission.alarms(thread):
        timer = await bus.last(subjects.TIMERS, subjects.timer(address, address.key(alarm.run, alarm.step)))
        if timer is None or timer.data != encode(alarm):
            detail = f"The run {alarm.run!r} waits for a timer, {alarm.step!r}, that is not set."
            strands.append(Strand("lost_timer", detail, partial(store.inbox.send_when_due, address, agent, alarm)))
    return [] if strands and await bus.last(subjects.TIMERS, subjects.timer_target(address, agent)) else strands


async def _lost_letters(store: Store, thread: Thread) -> list[Strand]:
    """The start of a child with no commit, and the outcome of one that has ended. A dormant run looks as it wakes."""
    strands, parent = [], thread.address
    for run in thread.started:
        for step in run.open_steps if run.dormancy is None else ():
            if not (isinstance(step.effect, CallAgent) and step.id in run.progress.children):
                continue
            child = Address(parent.tenant, step.effect.thread)
            head = await store.log.head(child)
            if head is None:
                letter, what = await _letter(store, parent, Spawn, child.thread), "was never started"
            elif head.commit.lease is None and not (await store.log.load(child, head)).thread.queue:
                letter, what = await _letter(store, child, Returned, parent.thread), "has ended unheard"
            else:
                continue
            if letter and await _is_still(store, child, head):
                to, content = Address(parent.tenant, letter.thread), letter.content
                detail = f"The run {run.id!r} waits for its child {child.thread!r}, which {what}."
                strands.append(Strand("lost_letter", detail, partial(store.inbox.send, to, letter.agent, content)))
    return strands


async def _letter(store: Store, sender: Address, kind: type[Spawn | Returned], to: str) -> Letter | None:
    """The last such letter that the sender's events called for."""
    recording = await store.log.recording(sender)
    letters = [each for each in letters_of(recording, to) if isinstance(each.content, kind)] if recording else []
    return letters[-1] if letters else None
