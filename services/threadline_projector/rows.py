"""From commits to changes of rows. No I/O, and no memory of earlier batches.

A change holds only what its batch says about the row: None means "as it was". The changes from a whole log are
therefore the tables themselves, which is how a test compares them with the fold.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from threadline.core import events as ev
from threadline.core.messages import Usage
from threadline.core.options import NO_OPTIONS
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    CallAgent,
    CallTool,
    Compute,
    Consult,
    Decision,
    Effect,
    Fetch,
    HandOff,
    Keep,
    ListTools,
    ModelReply,
    Reconcile,
    Result,
)
from threadline.core.thread import Address
from threadline.core.values import Failure
from threadline_projector.shapes import (
    ConflictRow,
    EditRow,
    RunRow,
    StateChangeRow,
    StepRow,
    SummaryRow,
    ThreadRow,
    WaitingRow,
)

RunKey = tuple[str, str, str]
StepKey = tuple[str, str, str, str]

_OF_A_RUN = (ev.RunQueued, ev.RunStarted, ev.RunJoined, ev.RunCompleted, ev.RunFailed, ev.RunCancelled)


class Logged(NamedTuple):
    """A commit with its events, and whose it is."""

    address: Address
    commit: ev.Commit


class Changes(Struct):
    """At most one change for each row."""

    threads: dict[Address, ThreadRow] = {}
    runs: dict[RunKey, RunRow] = {}
    steps: dict[StepKey, StepRow] = {}
    waiting: dict[StepKey, WaitingRow] = {}
    edits: list[EditRow] = []
    summaries: list[SummaryRow] = []
    state_changes: list[StateChangeRow] = []
    conflicts: list[ConflictRow] = []
    settled: list[StepKey] = []
    """Steps that began in an earlier batch and, if they were waiting, no longer are."""


def project(commits: Iterable[Logged]) -> Changes:
    changes = Changes()
    for address, commit in commits:
        tenant, thread = address.tenant, address.thread
        row = changes.threads.get(address)
        if row is None:
            row = changes.threads[address] = ThreadRow(tenant, thread, commit.at)
        row.updated_at, row.agent, row.last_event = commit.at, commit.agent, commit.first + len(commit.events) - 1
        for id, event in enumerate(commit.events, commit.first):
            if isinstance(event, ev.StepEvent):
                _change_step(changes, (tenant, thread, event.run, event.step), event, id, commit)
            elif isinstance(event, _OF_A_RUN):
                _change_run(changes, (tenant, thread, event.run), event, id, commit)
            elif isinstance(event, ev.RunEvent):
                _add_row(changes, (tenant, thread, id, event.run, commit.at), event)
            elif isinstance(event, ev.Forked):
                row.forked_from, row.forked_event = event.thread, event.event
                _inherit(changes, address, commit.events[: id - commit.first])
    return changes


def _inherit(changes: Changes, address: Address, copied: Iterable[ev.Event]) -> None:
    """What came to an outcome in a fork's source was paid for there. What was still under way is the fork's own."""
    for event in copied:
        if isinstance(event, ev.RunQueued):
            run = changes.runs[address.tenant, address.thread, event.run]
            run.inherited = run.ended_at is not None
        elif isinstance(event, ev.StepEvent):
            step = changes.steps[address.tenant, address.thread, event.run, event.step]
            if step.ended_at is not None or step.status == "held":
                step.inherited = True
            step.input_tokens = step.output_tokens = step.cache_read_tokens = step.cache_write_tokens = step.cost = None


def _add_row(changes: Changes, place: tuple[str, str, int, str, float], event: ev.RunEvent) -> None:
    match event:
        case ev.MessageAdded():
            changes.edits.append(EditRow(*place, False, (event.message,)))
        case ev.HistorySet():
            changes.edits.append(EditRow(*place, True, event.messages))
        case ev.HistoryCompacted():
            changes.summaries.append(SummaryRow(*place, event.since + 1, event.until, event.message.text))
        case ev.StateChanged():
            changes.state_changes.append(StateChangeRow(*place, event.step, event.patch))
        case ev.StateConflicted(conflict=met):
            changes.conflicts.append(ConflictRow(*place, met.step, met.path, met.found, met.wanted, met.applied))


def _change_run(changes: Changes, key: RunKey, event: ev.RunEvent, id: int, commit: ev.Commit) -> None:
    row = changes.runs.get(key)
    if row is None:
        row = changes.runs[key] = RunRow(*key, commit.agent)
    match event:
        case ev.RunQueued():
            row.state, row.queued_at = "queued", commit.at
            row.input, row.user_id, row.metadata = event.input, event.user, event.metadata
            row.options = None if event.options == NO_OPTIONS else event.options
            if (parent := event.parent) is not None:
                row.parent_thread, row.parent_run, row.parent_step = parent.thread, parent.run, parent.step
        case ev.RunStarted():
            row.state, row.started_at, row.started_event = "running", commit.at, None if event.held else id
        case ev.RunJoined():
            row.state, row.joined = "running", event.leader
        case ev.RunCompleted():
            row.state, row.ended_at = "completed", commit.at
            row.output, row.stop_reason, row.note = event.output, event.stop_reason, event.note
        case ev.RunFailed():
            row.state, row.ended_at, row.error, row.note = "failed", commit.at, event.error, event.note
        case ev.RunCancelled():
            row.state, row.ended_at, row.note = "cancelled", commit.at, event.note
    if row.ended_at is not None:
        row.ended_event = id


def _change_step(changes: Changes, key: StepKey, event: ev.StepEvent, id: int, commit: ev.Commit) -> None:
    row = changes.steps.get(key)
    if row is None:
        row = changes.steps[key] = StepRow(*key)
    match event:
        case ev.StepStarted(effect=effect):
            row.enter("running")
            row.kind, row.name, row.effect = str(effect.__struct_config__.tag), _name_of(effect), effect
            row.attempt, row.started_at, row.started_event = 1, commit.at, id
            if isinstance(effect, Ask):
                asked = (effect.id, effect.reason, commit.agent, effect.text, effect.tool, effect.arguments)
                changes.waiting[key] = WaitingRow(
                    *(*key, *asked, commit.at, effect.schema, effect.expires, effect.origin)
                )
        case ev.StepCompleted(result=result):
            row.enter("completed")
            row.result, row.ended_at = result, commit.at
            _charge(row, result)
            if isinstance(result, Decision):
                _settle(changes, key)
        case ev.StepHeld():
            row.enter("held")
            _charge(row, event.result)
        case ev.StepCharged():
            _count(row, event.usage)
        case ev.StepSuspended():
            row.enter("suspended")
        case ev.StepFailed():
            row.enter("failed", event.error)
            row.ended_at = commit.at
            _settle(changes, key)
        case ev.StepSkipped() | ev.StepSupplied():
            if isinstance(event, ev.StepSkipped):
                row.enter("failed", event.error)
            else:
                row.enter("completed")
                row.result = event.result
            row.kind, row.name = "tool", event.tool
            row.attempt, row.started_at, row.started_event, row.ended_at = 0, commit.at, id, commit.at
        case ev.StepLost():
            row.enter("lost", Failure("lost", event.reason))
        case ev.StepRetried():
            row.enter("running")
            row.attempt = event.attempt
        case ev.StepStalled():
            row.enter("running", waiting_for=event.waiting_for)
        case ev.StepResumed():
            row.enter("running")
        case ev.StepReportedLate():
            row.late_report = {"attempt": event.attempt, "result": event.result, "error": event.error}


def _charge(row: StepRow, result: Result | None) -> None:
    if isinstance(result, ModelReply):
        row.name = result.message.model
        _count(row, result.usage)


def _count(row: StepRow, usage: Usage) -> None:
    if row.inherited:
        return
    row.input_tokens, row.output_tokens, row.cost = usage.input_tokens, usage.output_tokens, usage.cost
    row.cache_read_tokens, row.cache_write_tokens = usage.cache_read_tokens, usage.cache_write_tokens


def _settle(changes: Changes, key: StepKey) -> None:
    if changes.waiting.pop(key, None) is None and changes.steps[key].kind is None:
        changes.settled.append(key)


def _name_of(effect: Effect) -> str | None:
    if isinstance(effect, CallTool | Reconcile | Ask):
        return effect.tool
    if isinstance(effect, Consult):
        return effect.phase
    if isinstance(effect, CallAgent | HandOff):
        return effect.agent
    if isinstance(effect, Compute | AwaitSignal | Keep):
        return effect.name
    return effect.toolbox if isinstance(effect, ListTools | Fetch) else None
