import asyncio
import random
from collections import Counter

from tests.workflows.test_workflows import restart
from threadline import Client, function, workflow
from threadline.composition import spaced
from threadline.composition.circuit import Circuit, Rules
from threadline.failures import ProcessingError

RULES = Rules(failures=2, reset=10, longest_reset=35, trial=60)
OPEN = Circuit(period=1, reset=10, until=10)


def test_each_failed_trial_doubles_the_reset_time_up_to_its_bound_and_a_success_starts_afresh():
    circuit, resets = OPEN, []
    for call in "abc":
        assert RULES.admit(circuit, call, circuit.until - 1).trial is None
        circuit = RULES.count(RULES.admit(circuit, call, circuit.until), call, circuit.period, "failed", circuit.until)
        resets.append(circuit.reset)
    assert resets == [20, 35, 35]
    assert RULES.count(RULES.admit(circuit, "d", 999), "d", 4, "worked", 999) == Circuit(period=5)


def test_only_failures_in_a_row_open_it_and_a_call_from_before_cannot_close_it():
    circuit = Circuit()
    for call, verdict in zip("abcde", ["failed", "worked", "failed", "neither", "failed"], strict=True):
        assert not circuit.reset
        circuit = RULES.count(circuit, call, 0, verdict, 0)
    assert circuit == OPEN == RULES.count(circuit, "slow", 0, "worked", 1)


def test_a_trial_that_outlasts_its_place_still_counts_and_one_that_says_nothing_gives_it_up():
    first = RULES.admit(OPEN, "a", 10)
    assert [RULES.admit(first, "b", now).trial for now in (69, 70)] == ["a", "b"]
    assert not RULES.count(RULES.admit(first, "b", 70), "a", 1, "worked", 71).reset
    assert RULES.admit(RULES.count(first, "a", 1, "neither", 11), "b", 11).trial == "b"


def test_a_step_that_is_repeated_after_others_changes_nothing():
    for seed in range(200):
        chance, circuit, written = random.Random(seed), Circuit(), []
        for now in range(0, 200, 5):
            circuit = RULES.admit(circuit, call := str(now), now)
            assert RULES.admit(circuit, call, now + 100 * (circuit.trial == call)) == circuit
            if not circuit.reset or circuit.trial == call:
                report = (call, circuit.period, chance.choice(["worked", "failed", "failed", "neither"]))
                before, circuit = circuit, RULES.count(circuit, *report, now)
                written += [report] * (before != circuit)
            assert all(RULES.count(circuit, *report, now + 1) == circuit for report in written), seed


async def test_it_is_shared_by_workers_and_agents_outlives_them_and_keeps_tenants_apart(system):
    called = Counter()

    def bank(text: str) -> str:
        called[text] += 1
        raise ConnectionError

    guarded = function(bank).circuit_breaker("the bank", failures=6, reset=3600)
    await system.start(guarded.named("a"), guarded.named("b"), services=["agent", "agent"], lease=0.5)
    assert (await system.client.run("a", {"not": "text"})).error.code == "invalid_input"
    await asyncio.gather(*(system.client.run(name, "down") for name in "ababab"))
    await restart(system)
    await restart(system)
    error = (await system.client.run("b", "refused")).error
    await Client(system.store, "other").run("a", "other tenant")
    assert (error.code, error.retryable, called) == ("circuit_open", True, {"down": 6, "other tenant": 1})


async def test_there_is_one_trial_which_survives_a_crash_or_if_cancelled_lapses(system):
    @workflow
    async def bank(ctx, text: str) -> str:
        if text == "fail":
            raise ProcessingError("Down.")
        return await ctx.ask("Is it up?") if text == "ask" else text

    def guarded(name, trial):
        flow = bank.circuit_breaker(name, failures=1, reset=0.05, trial=trial)
        return flow.named(name), flow.retry(spaced(0.05, times=400)).named(f"patient {name}")

    await system.start(bank, *guarded("kept", 3600), *guarded("dropped", 0.5), services=["agent"], lease=0.5)
    client = system.client
    await client.run("kept", "fail")
    trial = await client.run("patient kept", "ask")
    await restart(system)
    assert "A trial call is under way" in (await client.run("kept", "ok")).error.message
    assert (await client.answer(trial.thread, trial.waiting[0].id, text="Yes", wait=None)).output == "Yes"
    assert [run.output async for run in client.batch("kept", ["ok"] * 3)] == ["ok"] * 3

    await client.run("dropped", "fail")
    trial = await client.run("patient dropped", "ask")
    await client.cancel(trial.thread, trial.id)
    assert (await client.run("patient dropped", "ok")).output == "ok"
