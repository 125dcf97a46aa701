"""The events that make and change a tenant's run-time agents: those that no file declares."""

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


AgentEvent = AgentDefined | AgentStopped | AgentStarted


class RuntimeAgent(NamedTuple):
    defined: AgentDefined
    revision: int = 1
    stopped: bool = False


class CheckAgent(Record, frozen=True):
    """Asks a worker to check a definition. It answers with an `AgentDefined` or a `Refused`, and stores nothing."""

    tenant: str
    name: str
    definition: dict[str, Any]


class Refused(Record, frozen=True, tag="refused"):
    reason: str


def apply(entries: dict[str, RuntimeAgent], event: AgentEvent) -> None:
    if not isinstance(event, AgentDefined):
        entries[event.name] = entries[event.name]._replace(stopped=isinstance(event, AgentStopped))
    elif earlier := entries.get(event.info.name):
        entries[event.info.name] = earlier._replace(defined=event, revision=earlier.revision + 1)
    else:
        entries[event.info.name] = RuntimeAgent(event)
