"""What is registered on the bus, and whether its service answers now."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from threadline.store import Store
from threadline.store.registry import AgentInfo, ProviderInfo, Registered, ToolboxInfo


class ListedAgent(AgentInfo, frozen=True, omit_defaults=False):
    online: bool = False


class ListedToolbox(ToolboxInfo, frozen=True, omit_defaults=False):
    online: bool = False


class ListedProvider(ProviderInfo, frozen=True, omit_defaults=False):
    online: bool = False


async def listing(
    store: Store, kind: type[Registered], listed: type[Any], is_up: Callable[[Store, str], Awaitable[bool]]
) -> list[Any]:
    entries = await store.registry.all(kind)
    online = await asyncio.gather(*(is_up(store, entry.name) for entry in entries))
    return [listed(*msgspec.structs.astuple(entry), up) for entry, up in zip(entries, online, strict=True)]
