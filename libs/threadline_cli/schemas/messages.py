"""A JSON Schema for each kind of message on the bus."""

import inspect
from typing import Any

import msgspec

from threadline.calls import Call, Delta, Signal, Working
from threadline.core.commands import Command, Notice, Report
from threadline.core.events import Commit
from threadline.core.runs import Outcome
from threadline.memory.embeddings import Embed, Embedded
from threadline.memory.events import MemoryEvent
from threadline.memory.requests import MemoryReply, MemoryRequest
from threadline.presence import Replica
from threadline.store.checkpoints import CheckpointEvent
from threadline.store.inbox import Reference
from threadline.store.journals import JournalCommit
from threadline.store.keys import KeyEvent
from threadline.store.registry import AgentInfo, ToolboxInfo
from threadline.store.runtime_agents import AgentEvent
from threadline.store.schedules import ScheduleEvent
from threadline.store.subscriptions import SubscriptionEvent
from threadline.store.tombstones import Tombstone

DIALECT = "https://json-schema.org/draft/2020-12/schema"

MESSAGES: dict[str, Any] = {
    "command": Command,
    "notice": Notice,
    "reference": Reference,
    "commit": Commit,
    "tombstone": Tombstone,
    "delta": Delta,
    "outcome": Outcome,
    "call": Call,
    "signal": Signal,
    "working": Working,
    "report": Report,
    "agent": AgentInfo,
    "toolbox": ToolboxInfo,
    "replica": Replica,
    "memory_commit": JournalCommit[MemoryEvent],
    "agents_commit": JournalCommit[AgentEvent],
    "schedules_commit": JournalCommit[ScheduleEvent],
    "subscriptions_commit": JournalCommit[SubscriptionEvent],
    "keys_commit": JournalCommit[KeyEvent],
    "checkpoints_commit": JournalCommit[CheckpointEvent],
    "memory_request": MemoryRequest,
    "memory_reply": MemoryReply,
    "embed": Embed,
    "embedded": Embedded,
}


def message_schema(name: str) -> dict[str, Any]:
    schema = msgspec.json.schema(MESSAGES[name])
    if name.endswith("commit") or name in ("call", "signal", "tombstone"):
        schema = _open_ended(schema)
    return {"$schema": DIALECT, "title": name, **_portable(schema)}


def _open_ended(node: Any) -> Any:
    """Later versions add fields to what Threadline sends, and a reader who validates must go on working."""
    if not isinstance(node, dict):
        return node
    return {key: _open_ended(value) for key, value in node.items() if (key, value) != ("additionalProperties", False)}


def _portable(node: Any) -> Any:
    """Drops OpenAPI's `discriminator`, which AsyncAPI reads otherwise, and indents that vary with Python's version."""
    if isinstance(node, list):
        return [_portable(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: inspect.cleandoc(value) if key == "description" and isinstance(value, str) else _portable(value)
        for key, value in node.items()
        if not (key == "discriminator" and "anyOf" in node)
    }
