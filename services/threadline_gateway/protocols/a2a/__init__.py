"""A2A 1.0 over JSON-RPC, in which a run is a task and its thread is the context."""

from threadline_gateway.protocols.a2a.routes import ROUTES

__all__ = ["ROUTES"]
