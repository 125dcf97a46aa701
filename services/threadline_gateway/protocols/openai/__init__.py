"""OpenAI's Chat Completions, in which an agent is a model."""

from threadline_gateway.protocols.openai.routes import ROUTES

__all__ = ["ROUTES"]
