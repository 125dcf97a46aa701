"""Hooks into an agent's loop."""

from threadline.plugins.base import Plugin
from threadline.plugins.contexts import (
    ModelRequest,
    ModelResponse,
    RunContext,
    RunEnd,
    ToolRequest,
    ToolResponse,
    TurnEnd,
)
from threadline.plugins.decisions import Ask, Block, Deny, Retry, Stop, Supply

__all__ = [
    "Ask",
    "Block",
    "Deny",
    "ModelRequest",
    "ModelResponse",
    "Plugin",
    "Retry",
    "RunContext",
    "RunEnd",
    "Stop",
    "Supply",
    "ToolRequest",
    "ToolResponse",
    "TurnEnd",
]
