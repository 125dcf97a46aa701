"""Threadline: an event-sourced runtime for AI agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadline.agents import Agent
    from threadline.app import App
    from threadline.calls import Delta
    from threadline.client import BlockingClient, Client, connect
    from threadline.core.events import Entry
    from threadline.core.loop.compaction import Compaction
    from threadline.core.messages import Media, Message, Text
    from threadline.core.runs import Run, Waiting
    from threadline.core.spending import Budget
    from threadline.errors import ThreadlineError
    from threadline.failures import AgentError
    from threadline.memory.options import Memory
    from threadline.plugins import Plugin, RunContext
    from threadline.projections import LoggedEvent, Projection, projection
    from threadline.runnable import Flow, Runnable, function
    from threadline.store.schedules import Schedule
    from threadline.toolboxes import Toolbox
    from threadline.tools import NotDone, Tool, ToolContext, tool
    from threadline.workflows.context import WorkflowContext
    from threadline.workflows.declaration import Workflow, workflow

__all__ = [
    "Agent",
    "AgentError",
    "App",
    "BlockingClient",
    "Budget",
    "Client",
    "Compaction",
    "Delta",
    "Entry",
    "Flow",
    "LoggedEvent",
    "Media",
    "Memory",
    "Message",
    "NotDone",
    "Plugin",
    "Projection",
    "Run",
    "RunContext",
    "Runnable",
    "Schedule",
    "Text",
    "ThreadlineError",
    "Tool",
    "ToolContext",
    "Toolbox",
    "Waiting",
    "Workflow",
    "WorkflowContext",
    "connect",
    "function",
    "projection",
    "tool",
    "workflow",
]

_HOMES = {
    "agents": ("Agent",),
    "app": ("App",),
    "toolboxes": ("Toolbox",),
    "core.loop.compaction": ("Compaction",),
    "core.spending": ("Budget",),
    "failures": ("AgentError",),
    "runnable": ("Flow", "Runnable", "function"),
    "workflows.context": ("WorkflowContext",),
    "workflows.declaration": ("Workflow", "workflow"),
    "memory.options": ("Memory",),
    "plugins": ("Plugin", "RunContext"),
    "projections": ("LoggedEvent", "Projection", "projection"),
    "calls": ("Delta",),
    "client": ("BlockingClient", "Client", "connect"),
    "core.events": ("Entry",),
    "core.messages": ("Media", "Message", "Text"),
    "core.runs": ("Run", "Waiting"),
    "store.schedules": ("Schedule",),
    "errors": ("ThreadlineError",),
    "tools": ("NotDone", "Tool", "ToolContext", "tool"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and each service load only what they need."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"threadline.{module}"), name)
    raise AttributeError(f"module 'threadline' has no attribute {name!r}")
