"""A model that would go on for ever, and a provider that bills for every token that it is allowed."""

import json

import pytest

from tests.support.provider import DONE, Error, Raw, Reply, calls, chunk, in_turn
from tests.support.waiting import until
from threadline import Agent, Budget
from threadline.plugins import Reminder
from threadline.stop import MaxRounds

PRICES = "providers: {paid: {base_url: '%s', prices: {m: {input: 10, output: 50}}}}"


def look() -> str:
    return "Nothing yet. " * 20


class Meter:
    def __init__(self, wants=300, reply=lambda **options: calls(("look", {}), **options)):
        self.input = self.output = 0
        self._wants, self._reply = wants, reply

    async def __call__(self, request):
        usage = (
            len(json.dumps([request["messages"], request.get("tools")])) // 4,
            min(self._wants, request["max_tokens"]),
        )
        self.input, self.output = self.input + usage[0], self.output + usage[1]
        return self._reply(usage=usage, finish="length" if usage[1] < self._wants else None)

    @property
    def tokens(self):
        return self.input + self.output


async def test_a_run_stops_within_its_tokens_and_the_next_run_has_its_own(system):
    await system.start(Agent("a", tools=[look], budget=Budget(tokens=10_000)), script=(meter := Meter()))
    run = await system.client.run("a", "Find it.", thread="t")

    assert (run.status, run.error.code) == ("failed", "budget_exhausted")
    assert 7500 < meter.tokens == run.usage.input_tokens + run.usage.output_tokens <= 10_000
    assert (await system.client.run("a", "Again.", thread="t")).usage.output_tokens > 0


async def test_a_run_stops_within_its_dollars(system, tmp_path):
    agent = Agent("a", model="paid.m", tools=[look], budget=Budget(cost=0.25))
    await system.start(agent, script=(meter := Meter()), services=("tools", "agent"))
    (tmp_path / "threadline.yaml").write_text(PRICES % system.provider.base_url)
    await system.add("llm")
    run = await system.client.run("a", "Find it.")

    assert run.error.code == "budget_exhausted"
    assert 0.2 < run.usage.cost <= 0.25
    assert run.usage.cost == pytest.approx((10 * meter.input + 50 * meter.output) / 1e6)


async def test_a_restart_refills_nothing_and_a_top_up_counts_once(system):
    agent = Agent("a", tools=[look], budget=Budget(tokens=5000, on_exhausted="wait"))
    await system.start(agent, script=(meter := Meter()), lease=1)
    client = system.client
    run = await client.run("a", "Find it.", thread="t", wait=0)
    await until(lambda: meter.tokens > 1000)
    await system.crash("agent")
    await system.add("agent")
    (first,) = (await client.get("t", run.id, wait=None)).waiting
    assert (first.kind, first.arguments) == ("budget", {"tokens": 5000, "cost": None})
    assert 3000 < meter.tokens <= 5000

    for service in ("agent", "llm"):
        await system.crash(service)
        await system.add(service)
    for _ in range(2):
        (second,) = (await client.answer("t", first.id, tokens=4000, wait=None)).waiting
    assert 6000 < meter.tokens <= 9000
    (third,) = (await client.answer("t", second.id, approve=True, wait=None)).waiting
    assert 10_000 < meter.tokens <= 14_000
    assert (await client.answer("t", third.id, approve=False, wait=None)).error.code == "budget_exhausted"


@pytest.mark.parametrize("on_exhausted", ["fail", "wait"])
async def test_an_answer_that_the_budget_cut_is_not_passed_off_as_whole(system, on_exhausted):
    meter = Meter(1200, lambda **options: Reply("Half" if options["finish"] else "Whole.", **options))
    await system.start(Agent("a", budget=Budget(tokens=1200, on_exhausted=on_exhausted)), script=meter)
    run = await system.client.run("a", "Write.", thread="t")

    assert meter.tokens <= 1200
    if on_exhausted == "fail":
        assert (run.status, run.error.code) == ("failed", "budget_exhausted")
    else:
        assert (await system.client.answer("t", run.waiting[0].id, tokens=5000, wait=None)).output == "Whole."


async def test_a_provider_that_reports_no_usage_still_runs_out(system):
    call = {"index": 0, "id": "c", "function": {"name": "look", "arguments": "{}"}}
    agent = Agent("a", tools=[look], budget=Budget(tokens=10_000))
    await system.start(agent, script=lambda request: Raw([chunk("tool_calls", tool_calls=[call]), DONE]))
    run = await system.client.run("a", "Find it.")

    assert run.error.code == "budget_exhausted"
    assert 3 < len(system.provider.requests) < 10


async def test_a_call_that_is_refused_or_overflows_is_not_one_of_the_runs_rounds(system):
    options = {"max_iterations": 4, "stop": MaxRounds(3), "plugins": [Reminder("Be brief.", every=1)]}
    agent = Agent("a", tools=[look], budget=Budget(tokens=1, on_exhausted="wait"), **options)
    looks, too_long = calls(("look", {})), Error(400, "Too long.", code="context_length_exceeded")
    await system.start(agent, script=in_turn(looks, too_long, "A summary.", looks))
    run = await system.client.run("a", "Find it. " * 500, thread="t")
    for tokens in (1, 1, 100_000):
        run = await system.client.answer("t", run.waiting[0].id, tokens=tokens, wait=None)

    said = [message.text if message.role == "user" else message.role for message in await system.client.history("t")]
    assert (run.stop_reason, said.count("tool"), said.count("Be brief.")) == ("max_rounds", 3, 2)
