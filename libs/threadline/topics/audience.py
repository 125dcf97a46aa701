"""Who is to get a message, and the limits on how far one spreads."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from threadline.core.values import MAX_VALUE_BYTES, Record, encode
from threadline.discovery.capabilities import on_offer, satisfies
from threadline.errors import NotFoundError, TooLargeError
from threadline.store import Store

MAX_AUDIENCE = 1000
MAX_DELIVERED_BYTES = 4 * MAX_VALUE_BYTES
"""A message's size, times the number of agents that get it."""

MAX_HOPS = 16
MAX_SPREAD = 10_000
"""Of a chain of publications, each by a subscriber of the one before: its length, and its audiences' product."""

CASCADE = "threadline.cascade"
"""The key in a run's metadata that counts those."""

Channel = Literal["topic", "capability"]


class Subscription(msgspec.Struct, frozen=True, order=True):
    topic: str
    agent: str
    declared: bool
    """Whether the agent's own definition has it."""


class Publication(Record, frozen=True):
    channel: Channel
    name: str
    message: Any
    audience: tuple[str, ...]


class Cascade(msgspec.Struct, frozen=True):
    hops: Annotated[int, msgspec.Meta(ge=0)] = 0
    spread: Annotated[int, msgspec.Meta(ge=1)] = 1


async def subscriptions(store: Store, tenant: str) -> list[Subscription]:
    agents = {agent.name: agent for agent in await store.registry.agents(tenant)}
    declared = {(topic, name): True for name, agent in agents.items() for topic in agent.topics}
    chosen = {**declared, **await store.subscriptions.entries(tenant)}
    return sorted(Subscription(*key, key in declared) for key, is_on in chosen.items() if is_on and key[1] in agents)


async def audience(store: Store, tenant: str, channel: Channel, name: str) -> tuple[str, ...]:
    """By name. A stopped agent is left out, and one that is only down is not."""
    agents = await store.registry.agents(tenant, stopped=False)
    if channel == "topic":
        chosen = await store.subscriptions.entries(tenant)
        return tuple(agent.name for agent in agents if chosen.get((name, agent.name), name in agent.topics))
    if able := tuple(agent.name for agent in agents if satisfies(agent, name)):
        return able
    raise NotFoundError(f"No agent has the capability {name}. {on_offer(agents)}")


def check_size(publication: Publication) -> None:
    count, size = len(publication.audience), len(encode(publication.message))
    if count > MAX_AUDIENCE:
        raise TooLargeError(f"{publication.name} has {count} agents, and the limit is {MAX_AUDIENCE}.")
    if count * size > MAX_DELIVERED_BYTES:
        raise TooLargeError(
            f"{size} bytes for each of {count} agents is over the limit of {MAX_DELIVERED_BYTES} in all. Send less."
        )


def passed_on(metadata: Mapping[str, Any], publication: Publication) -> dict[str, Any]:
    """The metadata for the runs that it starts."""
    try:
        before = msgspec.convert(metadata.get(CASCADE, {}), Cascade)
    except msgspec.ValidationError:
        before = Cascade()
    after = Cascade(before.hops + 1, before.spread * max(len(publication.audience), 1))
    if after.hops > MAX_HOPS or after.spread > MAX_SPREAD:
        raise TooLargeError(
            f"Nothing was published to {publication.name}: one message may lead to {MAX_HOPS} publications in a row, "
            f"which may spread it to {MAX_SPREAD} runs. Look for subscribers that publish to each other."
        )
    return {**metadata, CASCADE: msgspec.to_builtins(after)}
