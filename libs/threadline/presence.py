"""Who is running now. Replicas answer for themselves, so the answer is never stale."""

import asyncio
import os
import socket

import msgspec

from threadline.bus import Packet, Subscription
from threadline.core.values import encode
from threadline.store import Store

ROLL_CALL_SECONDS = 0.4
PING_SECONDS = 2.0


class Replica(msgspec.Struct, frozen=True):
    name: str
    """The service: agent, llm, tools, memory, projector or gateway."""
    pid: int
    host: str
    started: float
    serves: list[str] = []
    """Its agents, toolboxes or providers."""


def card_of(store: Store, service: str, serves: list[str]) -> bytes:
    return encode(Replica(service, os.getpid(), socket.gethostname(), store.bus.now(), serves))


async def announce(store: Store, service: str, serves: list[str]) -> list[Subscription]:
    card = card_of(store, service, serves)
    subjects = [store.subjects.roll_call, store.subjects.ping(service)]
    if service == "agent":
        subjects += map(store.subjects.ping_agent, serves)
    return [await answer_pings(store, subject, card) for subject in subjects]


async def answer_pings(store: Store, subject: str, reply: bytes) -> Subscription:
    async def answer(packet: Packet) -> None:
        if packet.reply:
            await store.bus.publish(packet.reply, reply)

    return await store.bus.subscribe(subject, answer)


async def replicas(store: Store, service: str | None = None) -> list[Replica]:
    """Every replica, or every one of a service, that answers within `ROLL_CALL_SECONDS`."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + ROLL_CALL_SECONDS
    found: list[Replica] = []
    with store.bus.mailbox() as mailbox:
        await store.bus.publish(
            store.subjects.ping(service) if service else store.subjects.roll_call, b"", mailbox.subject
        )
        while (packet := await mailbox.get(max(0, deadline - loop.time()))) and not packet.nobody:
            found.append(msgspec.json.decode(packet.data, type=Replica))
    return sorted(found, key=lambda replica: (replica.name, replica.started))


async def service_is_up(store: Store, service: str) -> bool:
    return await store.bus.request(store.subjects.ping(service), b"", PING_SECONDS) is not None


async def agent_is_up(store: Store, agent: str) -> bool:
    return await store.bus.request(store.subjects.ping_agent(agent), b"", PING_SECONDS) is not None


async def toolbox_is_up(store: Store, toolbox: str) -> bool:
    return await store.bus.request(store.subjects.ping_toolbox(toolbox), b"", PING_SECONDS) is not None
