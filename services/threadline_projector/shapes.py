"""The fields of a change to each table. write_commits.sql reads them by name."""

from typing import Any

from msgspec import Struct

from threadline.core.messages import Message
from threadline.core.options import Options
from threadline.core.steps import (
    Effect,
    Origin,
    Patch,
    Result,
)
from threadline.core.values import Failure


class Row(Struct, omit_defaults=True):
    tenant: str
    thread: str


class ThreadRow(Row):
    created_at: float
    updated_at: float | None = None
    agent: str | None = None
    last_event: int | None = None
    forked_from: str | None = None
    forked_event: int | None = None


class RunRow(Row):
    run: str
    agent: str | None
    state: str | None = None
    input: Any = None
    output: Any = None
    stop_reason: str | None = None
    error: Failure | None = None
    user_id: str | None = None
    metadata: dict[str, Any] | None = None
    options: Options | None = None
    queued_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    started_event: int | None = None
    ended_event: int | None = None
    note: str | None = None
    joined: str | None = None
    parent_thread: str | None = None
    parent_run: str | None = None
    parent_step: str | None = None
    inherited: bool = False


class StepRow(Row):
    """A change that sets `status` also sets `error` and `waiting_for`, even to None."""

    run: str
    step: str
    kind: str | None = None
    name: str | None = None
    status: str | None = None
    attempt: int | None = None
    waiting_for: str | None = None
    effect: Effect | None = None
    result: Result | None = None
    error: Failure | None = None
    late_report: dict[str, Any] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    started_event: int | None = None
    inherited: bool = False

    def enter(self, status: str, error: Failure | None = None, waiting_for: str | None = None) -> None:
        self.status, self.error, self.waiting_for = status, error, waiting_for


class WaitingRow(Row):
    run: str
    step: str
    id: str
    kind: str
    agent: str | None
    text: str
    tool: str | None
    arguments: dict[str, Any] | None
    since: float
    schema: dict[str, Any] | None
    expires: float | None
    origin: Origin | None


class EventRow(Row):
    """One event makes it, and none changes it."""

    event: int
    run: str
    created_at: float


class EditRow(EventRow):
    """Messages that join the conversation, or replace it, other than as an input, a reply or a tool's result."""

    replaces: bool
    messages: tuple[Message, ...]


class SummaryRow(EventRow):
    first_position: int
    last_position: int
    text: str


class StateChangeRow(EventRow):
    step: str | None
    patch: Patch


class ConflictRow(EventRow):
    step: str
    path: str
    found: Any
    wanted: Any
    applied: bool
