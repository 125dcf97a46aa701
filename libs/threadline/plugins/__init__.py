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
from threadline.plugins.guardrails import Guardrail, PatternGuardrail, Rewrite, guardrail
from threadline.plugins.metrics import ModelMetrics
from threadline.plugins.permissions import Permissions, Rule
from threadline.plugins.registry import register_plugin
from threadline.plugins.reminders import Reminder

__all__ = [
    "Ask",
    "Block",
    "Deny",
    "Guardrail",
    "ModelMetrics",
    "ModelRequest",
    "ModelResponse",
    "PatternGuardrail",
    "Permissions",
    "Plugin",
    "Reminder",
    "Retry",
    "Rewrite",
    "Rule",
    "RunContext",
    "RunEnd",
    "Stop",
    "Supply",
    "ToolRequest",
    "ToolResponse",
    "TurnEnd",
    "guardrail",
    "register_plugin",
]
