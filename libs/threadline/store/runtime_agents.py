"""The events that make and change a tenant's run-time agents: those that no file declares."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from threadline.core.values import Record
from threadline.store.registry import AgentInfo


class AgentDefined(Record, frozen=True, tag="agent.defined"):
    definition: dict[str, Any]
    """The keys of an agent in threadline.yaml, as they were given."""
    info: AgentInfo
    """As the worker that checked it saw it. Its `models` hold on every worker, whatever their own default."""


class AgentStopped(Record, frozen=True, tag="agent.stopped"):
    name: str


class AgentStarted(Record, frozen=True, tag="agent.started"):
    name: str


class AgentDeleted(Record, frozen=True, tag="agent.deleted"):
    name: str


AgentEvent = AgentDefined | AgentStopped | AgentStarted | AgentDeleted


class RuntimeAgent(NamedTuple):
    defined: AgentDefined
    revision: int = 1
    stopped: bool = False
    deleted: bool = False
    """Workers keep its definition, for the runs that it has accepted. Nobody else sees it."""


class CheckAgent(Record, frozen=True):
    """Asks a worker to check a definition. It answers with an `AgentDefined` or a `Refused`, and stores nothing."""

    tenant: str
    name: str
    definition: dict[str, Any]


class Refused(Record, frozen=True, tag="refused"):
    reason: str


def apply(entries: dict[str, RuntimeAgent], event: AgentEvent) -> None:
    if isinstance(event, AgentDeleted):
        entries[event.name] = entries[event.name]._replace(deleted=True, stopped=False)
    elif not isinstance(event, AgentDefined):
        entries[event.name] = entries[event.name]._replace(stopped=isinstance(event, AgentStopped))
    elif earlier := entries.get(event.info.name):
        entries[event.info.name] = earlier._replace(defined=event, revision=earlier.revision + 1, deleted=False)
    else:
        entries[event.info.name] = RuntimeAgent(event)


def living(entries: Mapping[str, RuntimeAgent]) -> dict[str, RuntimeAgent]:
    return {name: each for name, each in entries.items() if not each.deleted}
