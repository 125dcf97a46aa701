"""The gateway's routes, described."""

from threadline_gateway.openapi.describing import document
from threadline_gateway.openapi.operations import OPERATIONS

__all__ = ["OPERATIONS", "document"]
