"""What is registered on the bus, and whether its service answers now."""

import asyncio
import copy
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from threadline import presence
from threadline.core.catalogue import own_toolbox
from threadline.discovery.capabilities import matches
from threadline.errors import SetupError
from threadline.store import Store
from threadline.store.registry import AgentInfo, ProviderInfo, ToolboxInfo
from threadline.store.runtime_agents import living


class ListedAgent(AgentInfo, frozen=True, omit_defaults=False):
    """Only a run-time agent has a `definition` and a `revision`, which counts from 1, and can be `stopped`."""

    online: bool = False
    stopped: bool = False
    revision: int | None = None
    definition: dict[str, Any] | None = None


class ListedToolbox(ToolboxInfo, frozen=True, omit_defaults=False):
    online: bool = False


class ListedProvider(ProviderInfo, frozen=True, omit_defaults=False):
    online: bool = False


async def list_agents(
    store: Store, tenant: str, *, capability: str | None = None, tag: str | None = None, name: str | None = None
) -> list[ListedAgent]:
    agents = {
        made.defined.info.name: ListedAgent(
            **asdict(made.defined.info),
            stopped=made.stopped,
            revision=made.revision,
            definition=copy.deepcopy(made.defined.definition),
        )
        for made in living(await store.runtime_agents.entries(tenant)).values()
    }
    agents |= {agent.name: ListedAgent(**asdict(agent)) for agent in await store.registry.all(AgentInfo)}
    found = [agents[each] for each in sorted(agents) if name in (None, each) and matches(agents[each], capability, tag)]
    online = await asyncio.gather(*(presence.agent_is_up(store, agent.name) for agent in found))
    return [replace(agent, online=up) for agent, up in zip(found, online, strict=True)]


async def list_toolboxes(store: Store) -> list[ListedToolbox]:
    """Every agent has a toolbox of its own, which is left out while it is empty."""
    registered = await store.registry.all(ToolboxInfo)
    boxes = [box for box in registered if box.tools or box.problem or not box.name.startswith(own_toolbox(""))]
    online = await asyncio.gather(*(presence.toolbox_is_up(store, box.name) for box in boxes))
    return [ListedToolbox(**asdict(box), online=up) for box, up in zip(boxes, online, strict=True)]


async def list_providers(store: Store) -> list[ListedProvider]:
    """Those that are configured, or that an agent names. The llm service does not see the agents in app.py."""
    providers, agents = await store.registry.all(ProviderInfo), await store.registry.all(AgentInfo)
    served = {name for replica in await presence.replicas(store) if replica.name == "llm" for name in replica.serves}
    named = _providers_named(agents, [provider.name for provider in providers])
    return [
        ListedProvider(**asdict(provider), online=provider.name in served)
        for provider in providers
        if provider.configured or provider.name in named
    ]


def _providers_named(agents: list[AgentInfo], providers: list[str]) -> set[str]:
    from threadline.config.models import ModelNames  # It is slow to import.

    names, named = ModelNames(providers), set[str]()
    for text in {text for agent in agents for text in agent.models}:
        with suppress(SetupError):  # It relies on the config, as an alias does, so its provider is configured.
            named.update(model.provider for model in names.resolve(text))
    return named
