"""Typed Python functions that a model may call."""

from threadline.tools.context import NotDone, ToolContext
from threadline.tools.declaration import Tool, tool

__all__ = ["NotDone", "Tool", "ToolContext", "tool"]
