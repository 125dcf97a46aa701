"""An MCP server, in which an agent is a tool."""

from threadline_gateway.protocols.mcp.routes import ROUTES

__all__ = ["ROUTES"]
