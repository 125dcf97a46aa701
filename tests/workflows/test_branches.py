"""What a workflow's own code may do: drop branches, wait for signals, misbehave, and go on for long."""

import gc

import pytest

from tests.support.waiting import until
from threadline import workflow
from threadline.core.commands import Signal
from threadline.core.thread import Address
from threadline.failures import AgentTimeoutError
from threadline.workflows.replay import Replay


async def is_held_up(system):
    return (await system.client.get("t", "r")).waiting_for


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Python tells of the stubborn one.
async def test_a_dropped_branch_unwinds_and_starts_nothing_whatever_it_catches(system):
    unwound = []

    @workflow
    async def root(ctx):
        async def tidy():
            try:
                await ctx.sleep(3600)
            except Exception:
                unwound.append("except")
            finally:
                unwound.append("finally")
                await ctx.step(lambda: unwound.append("step"))

        async def stubborn():
            while True:
                try:
                    return await ctx.signal("never")
                except BaseException:
                    continue

        async def quitter():
            try:
                await ctx.sleep(3600)
            finally:
                raise SystemExit

        return [await ctx.race(tidy(), stubborn(), quitter(), ctx.random()) < 1, await ctx.step(lambda: "on")]

    await system.start(root, services=["agent"])
    assert ((await system.client.run("root", None)).output, unwound) == ([True, "on"], ["finally"])
    gc.collect()


async def test_each_signal_has_one_taker_and_the_first_to_arrive_wins_a_race(system):
    @workflow
    async def root(ctx):
        await ctx.signal("go")
        first = await ctx.race(ctx.signal("yes"), ctx.signal("no"))
        pair = await ctx.gather(ctx.signal("n"), ctx.signal("n"))
        single = await ctx.race(ctx.signal("n"), ctx.signal("n"))
        return [first, *pair, single, await ctx.signal("n", timeout=0), await ctx.signal("yes")]

    await system.start(root, services=["agent"])
    await system.client.run("root", None, thread="t", id="r", wait=0)
    for name, value in (("no", "no"), ("yes", "yes"), *(("n", number) for number in range(4)), ("go", None)):
        await system.client.signal("t", "r", name, value)
    run = await system.client.get("t", "r", wait=None)
    assert (run.error, run.output) == (None, ["no", 0, 1, 2, 3, "yes"])


async def test_a_signal_that_came_in_time_beats_its_timeout_though_no_worker_was_there(system):
    @workflow
    async def root(ctx):
        try:
            return await ctx.signal("paid", timeout=1)
        except AgentTimeoutError:
            return "unpaid"

    async def has_fired():
        return await inbox.newest(address, "root") > sent

    await system.start(root, services=["agent"], lease=0.5)
    await system.client.run("root", None, thread="t", id="r", wait=0)
    await until(lambda: is_held_up(system))
    await system.stop("agent")
    inbox, address = system.store.inbox, Address("default", "t")
    await inbox.send(address, "root", Signal("r", "paid", "paid"))
    sent = await inbox.newest(address, "root")
    await until(has_fired)
    await system.add("agent")
    assert (await system.client.get("t", "r", wait=None)).output == "paid"


class Abort(BaseException):
    pass


def throw(error):
    raise error


def circular():
    (loop := []).append(loop)
    return loop


ENDS = {
    "abort": (lambda: throw(Abort()), "processing"),
    "exit": (lambda: throw(SystemExit(1)), "processing"),
    "generator": (lambda: throw(GeneratorExit()), "processing"),
    "interrupt": (lambda: throw(KeyboardInterrupt()), "processing"),
    "surrogate error": (lambda: throw(ValueError("\ud800")), "processing"),
    "huge": (lambda: "x" * 70_000_000, "invalid_output"),
    "object": (object, "invalid_output"),
    "circular": (circular, "invalid_output"),
    "surrogate": (lambda: "\ud800", "invalid_output"),
    "bytes": (lambda: b"\xff", "invalid_output"),
}


async def test_whatever_a_workflow_raises_or_returns_fails_only_its_run(system):
    @workflow
    async def plain(ctx, end: str):
        return ENDS[end][0]()

    @workflow
    async def stepping(ctx, end: str):
        return await ctx.step(ENDS[end][0], name="end")

    await system.start(plain, stepping, services=["agent"])
    for agent in ("plain", "stepping"):
        codes = {end: (await system.client.run(agent, end, wait=10)).error.code for end in ENDS}
        assert codes == {end: code for end, (_, code) in ENDS.items()}


async def test_a_value_larger_than_a_message_goes_to_a_child_and_back(system):
    @workflow
    async def twice(ctx, text: str) -> str:
        return text * 2

    @workflow
    async def root(ctx):
        return len(await ctx.call(twice, "x" * 1_500_000))

    await system.start(root, twice, services=["agent"])
    assert (await system.client.run("root", None, wait=20)).output == 3_000_000


async def test_steps_in_a_row_are_not_replayed_while_their_worker_lives(system, monkeypatch):
    begun, real = [], Replay.__init__
    monkeypatch.setattr(Replay, "__init__", lambda *arguments: begun.append(real(*arguments)))

    async def after(number: int) -> int:
        return number + 1

    @workflow
    async def count(ctx):
        number = 0
        for _ in range(100):
            number = await ctx.step(after, number)
        await ctx.sleep(0.01)
        return number

    await system.start(count, services=["agent"])
    assert ((await system.client.run("count", None)).output, len(begun)) == (100, 1)
