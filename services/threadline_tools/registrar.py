"""Keeps the registry's account of each toolbox up to date. No call ever waits for it, or fails with it."""

import asyncio
from contextlib import suppress

from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core.values import Failure, encode
from threadline.errors import UnavailableError
from threadline.store.registry import Registry, ToolboxInfo, ToolInfo
from threadline.tasks import Tasks, persist
from threadline_tools.outcomes import well_formed
from threadline_tools.toolbox import Listing

MAX_DESCRIPTION_CHARACTERS = 1000


class Registrar:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._due: dict[str, ToolboxInfo] = {}
        self._changed = asyncio.Event()
        self._tasks = Tasks()

    def note(self, name: str, listing: Listing | Failure, *, mcp: bool = False) -> None:
        """Only the latest word on a toolbox is kept, so an outage builds no backlog."""
        self._due[name] = _describe(name, listing, mcp)
        self._changed.set()

    async def start(self) -> None:
        """Write what has been noted if the store will take it, and from then on in the background."""
        with suppress(UnavailableError):
            await self._write()
        self._tasks.spawn(self._follow())

    async def close(self) -> None:
        await self._tasks.cancel()

    async def _follow(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            await persist(self._write)

    async def _write(self) -> None:
        for name, info in list(self._due.items()):
            await self._registry.register(info)
            if self._due[name] is info:
                del self._due[name]


def _describe(name: str, listing: Listing | Failure, mcp: bool) -> ToolboxInfo:
    """To fit one message, descriptions are cut shorter and shorter. Only then are tools left out."""
    if isinstance(listing, Failure):
        return ToolboxInfo(name, problem=listing.message, mcp=mcp)
    specs, length = listing.specs, MAX_DESCRIPTION_CHARACTERS
    while True:
        tools = (
            ToolInfo(each.name, well_formed(each.description[:length]), each.idempotent, each.approval)
            for each in specs
        )
        info = ToolboxInfo(name, tuple(tools), mcp=mcp)
        if len(encode(info)) <= MAX_MESSAGE_BYTES:
            return info
        if length:
            length //= 2
        else:
            specs = specs[: len(specs) // 2]
