import asyncio
import time
from contextlib import AsyncExitStack
from threading import Event

import msgspec
import pytest

from tests.support.provider import Error, Reply
from tests.support.waiting import until
from threadline_llm.gate import Gate, NoTurnError
from threadline_llm.ledger import BUCKETS, Ledger, Limits


def limited(provider, **limits):
    return {"generic": {"base_url": provider.base_url, **limits}}


async def are_waiting(store, count):
    stored = await store.bus.last(store.subjects.LIMITS, store.subjects.limit("generic"))
    return sum(share.waiting for share in msgspec.json.decode(stored.data, type=Ledger).shares.values()) == count


@pytest.fixture
async def replicas(open_store):
    """Two gates for one place, each with its own connection."""
    async with AsyncExitStack() as stack:

        async def replicas(lease):
            stores = [await open_store(), await open_store()]
            gates = [Gate(store, "my.provider", Limits(1, None, 60, lease)) for store in stores]
            for gate in gates:
                stack.push_async_callback(gate.close)
            return *gates, stores[0]

        yield replicas


async def test_two_replicas_fill_one_limit_on_concurrency_and_never_pass_it(start, provider):
    running, counts, full = set(), [], Event()

    async def script(request):
        running.add(request["seed"])
        counts.append(len(running))
        if len(running) == 3:
            full.set()
        await until(full.is_set)
        await asyncio.sleep(0.02)
        running.remove(request["seed"])
        return "Done."

    provider.script = script
    # With so long a lease, only the message that the ledger changed can wake the other replica.
    owner = await start(config=limited(provider, max_concurrency=3), replicas=2, lease=3600)

    replies = await asyncio.gather(*(owner.ask(params={"seed": seed}) for seed in range(30)))

    assert ({reply.message.text for reply in replies}, max(counts)) == ({"Done."}, 3)


async def test_two_replicas_share_one_rate_and_retries_count_against_it(start, provider):
    config = limited(provider, requests_per_minute=8)
    owner = await start(Error(503), Error(503), "Fine.", config=config, replicas=2, minute=3600)

    served = await asyncio.gather(*(owner.ask() for _ in range(6)))
    for _ in range(10):
        await owner.send()

    await until(lambda: are_waiting(owner.store, 10))
    assert ({reply.message.text for reply in served}, len(provider.requests)) == ({"Fine."}, 8)


async def test_the_wait_for_a_turn_is_bounded_and_its_failure_names_the_limits(start, provider):
    owner = await start(config=limited(provider, requests_per_minute=1), minute=3600, queue=0.1)

    _, failure = await asyncio.gather(owner.ask(), owner.ask())

    assert (failure.code, failure.retryable) == ("rate_limited", True)
    assert "raise generic.max_concurrency or requests_per_minute" in failure.message


async def test_a_call_over_the_rate_goes_when_the_window_has_moved_on(start, provider):
    owner = await start(config=limited(provider, requests_per_minute=0.5), minute=0.15, lease=0.5)
    began = time.time()

    assert [(await owner.ask()).finish for _ in range(2)] == ["stop", "stop"]
    assert time.time() - began >= 0.3


async def test_cancelling_frees_a_place_and_a_position_in_the_queue(start, provider):
    owner = await start(Reply(delay=Event()), "Fine.", config=limited(provider, max_concurrency=1), lease=3600)
    await owner.send()
    await until(lambda: provider.requests)
    await owner.send(params={"seed": 2})
    third = await owner.send(params={"seed": 3})

    await until(lambda: are_waiting(owner.store, 2))
    await owner.abandon("2")
    await owner.abandon("1")

    assert (await third).message.text == "Fine."
    assert [request.get("seed") for request in provider.requests] == [None, 3]
    await until(lambda: provider.hangups)


async def test_with_no_limit_a_call_asks_nothing_of_the_store(start, store, monkeypatch):
    owner = await start()
    for operation in ("last", "append"):
        monkeypatch.setattr(store.bus, operation, None)

    assert (await owner.ask()).finish == "stop"


async def test_a_place_outlasts_its_lease_while_its_replica_lives_and_comes_back_when_it_dies(replicas):
    first, second, connection = await replicas(lease=1.0)

    async with first.turn(30):
        with pytest.raises(NoTurnError):
            async with second.turn(1.5):
                pass
        await connection.bus.close()
        async with second.turn(30):
            pass


async def test_a_replica_with_a_long_queue_does_not_starve_another(replicas):
    busy, quiet, _ = await replicas(lease=3600)
    served, stop = [], asyncio.Event()

    async def call_again_and_again():
        while not stop.is_set():
            async with busy.turn(30):
                served.append("busy")

    callers = asyncio.gather(*(call_again_and_again() for _ in range(4)))
    await until(lambda: served)
    async with quiet.turn(30):
        stop.set()
    await callers


def test_room_goes_to_whichever_replica_has_waited_longest():
    limits = Limits(1, None, 60, 10)
    ledger, _ = limits.settle(Ledger(), "a", 0, [0], now=0)
    ledger, _ = limits.settle(ledger, "b", 0, [1], now=1)

    ledger, to_a = limits.settle(ledger, "a", 0, [2], now=3)
    ledger, to_b = limits.settle(ledger, "b", 0, [1], now=3)

    assert (to_a, to_b) == (0, 1)


def test_no_minute_holds_more_than_the_rate_and_the_ledger_stays_small():
    limits, ledger, starts = Limits(None, 500, 60, 10), Ledger(), []
    for tenth in range(2000):
        ledger, admitted = limits.settle(ledger, "a", 0, [0], now=tenth / 10)
        starts += [tenth] * admitted
        assert len(ledger.starts) <= BUCKETS + 1

    assert len(starts) > 1500
    assert min(later - earlier for earlier, later in zip(starts, starts[500:], strict=False)) >= 600
