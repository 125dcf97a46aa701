"""Tries an MCP server as the service would, with no bus."""

from threadline.config import Config
from threadline.core.steps import ToolSpec
from threadline.core.values import Failure
from threadline_tools.servers.toolbox import HANDSHAKE_SECONDS, ServerToolbox


async def try_server(config: Config, name: str, handshake: float = HANDSHAKE_SECONDS) -> tuple[ToolSpec, ...] | Failure:
    """Its tools, or why it cannot be used. It gets `handshake` seconds to list them, and is then stopped."""
    server = ServerToolbox(name, config, handshake)
    try:
        listing = await server.listing()
    finally:
        await server.close()
    return listing if isinstance(listing, Failure) else listing.specs
