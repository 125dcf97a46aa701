"""How the services stand just now. It needs no Postgres, and says what it could not find out."""

import asyncio
from typing import NamedTuple

from threadline.postgres.tables import Tables, end_of_log
from threadline.presence import Replica, replicas
from threadline.store import Store
from threadline.telemetry.recent import oldest_command_age
from threadline_gateway.readiness import SERVICES, if_known


class Part(NamedTuple):
    name: str
    state: str
    replicas: list[Replica] = []


class Vitals(NamedTuple):
    parts: list[Part]
    lag: int | None
    """In commits."""
    halted: str | None
    command_age: float | None


async def read_vitals(store: Store, tables: Tables) -> Vitals:
    end, has_room, progress, live, age = await asyncio.gather(
        if_known(end_of_log(store)),
        if_known(store.bus.has_room(store.subjects.LOG)),
        if_known(tables.progress()),
        if_known(replicas(store)),
        if_known(oldest_command_age(store)),
    )
    halted = progress.halted if progress else None
    parts = [
        Part("nats", "down" if end is None else "full" if has_room is False else "up"),
        Part("postgres", "down" if progress is None else "up"),
    ]
    for name in SERVICES:
        own = [replica for replica in live or () if replica.name == name]
        state = "unknown" if end is None else "halted" if halted and name == "projector" else "up" if own else "down"
        parts.append(Part(name, state, own))
    parts.append(Part("gateway", "up", [replica for replica in live or () if replica.name == "gateway"]))
    lag = None if end is None or progress is None else max(0, end - progress.sequence)
    return Vitals(parts, lag, halted, age)
