"""The life of a service's process: connect, start, announce, wait for a signal, drain."""

import asyncio
import gc
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import structlog
import uvloop

from threadline.bus.nats import NatsBus
from threadline.presence import PING_SECONDS, announce
from threadline.settings import Settings
from threadline.store import Store
from threadline.store.fired_timers import forward_fired_timers
from threadline.tasks import Tasks
from threadline.telemetry.instruments import instruments
from threadline.telemetry.recent import RING

log = structlog.get_logger()

CONNECT_SECONDS = 60.0

Service = Callable[[Store], AbstractAsyncContextManager[list[str]]]
"""Entering it starts the work and gives the names of what it serves. Leaving it drains."""


def run_service(name: str, service: Service, settings: Settings) -> None:
    """Run until SIGTERM or SIGINT."""
    uvloop.run(_run(name, service, settings))


def spare_the_collector() -> None:
    """What is loaded by now stays, so the garbage collector need not walk it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


async def _run(name: str, service: Service, settings: Settings) -> None:
    bus = await NatsBus.connect(settings.require_nats_url(), f"threadline-{name}", CONNECT_SECONDS)
    stop, tasks = asyncio.Event(), Tasks()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        store = Store(bus, settings.namespace)
        await store.declare(replicas=settings.stream_replicas, mind_timers=name == "agent")
        if name == "agent":
            if settings.stream_replicas > 1:
                await store.replicate(settings.stream_replicas)
            tasks.spawn(forward_fired_timers(bus, store.subjects))
        await RING.serve(store)
        async with service(store) as serves:
            presence = await announce(store, name, serves)
            await bus.request(store.subjects.ping(name), b"", PING_SECONDS)  # The server now has every subscription.
            spare_the_collector()
            instruments.show_readiness(lambda: bus.is_connected and not stop.is_set())
            log.info("ready", **({"serves": ",".join(serves)} if serves else {}))
            await stop.wait()
            log.info("draining")
            for subscription in presence:
                await subscription.unsubscribe()
    finally:
        await tasks.cancel()
        await bus.close()
