"""A call never spends more than its allowance, and says when it is near the model's window."""

import pytest

from tests.llm.wires import HI, TOOL
from tests.support.provider import DONE, Error, Raw, Reply, chunk, cut_off
from threadline.core.messages import Message, Text
from threadline.core.spending import Allowance
from threadline.core.steps import OVER_BUDGET
from threadline_llm.allowance import PREAMBLE

PRICES = {
    "dear": {"input": 1000, "output": 1000},
    "cheap": {"input": 1, "output": 10},
    "caching": {"input": 1, "output": 10, "cache_write": 2},
    "free": {"input": 0, "output": 0},
}
INPUT = 1000 - PREAMBLE


@pytest.fixture
async def llm(start, provider):
    keyed = {name: {"api_key": "k"} for name in ("openai", "responses", "anthropic")}
    return await start(config={"generic": {"base_url": provider.base_url, "prices": PRICES}, **keyed})


def limits(request):
    return {name: value for name, value in request.items() if name.startswith("max_") or name == "n"}


async def test_a_call_that_does_not_fit_is_not_made_and_says_what_it_lacks(llm, provider):
    tokens = await llm.ask(allowance=Allowance(INPUT, tokens=1063))
    dollars = await llm.ask("generic.dear", allowance=Allowance(INPUT, cost=0.5))

    assert (tokens.code, dollars.code, provider.requests) == (OVER_BUDGET, OVER_BUDGET, [])
    assert tokens.message == "The budget has 1,063 tokens left, and the next call to generic.m may need 1,064."
    assert "has 1 token left" in (await llm.ask(allowance=Allowance(INPUT, tokens=1))).message
    assert dollars.message == "The budget has $0.50 left, and the next call to generic.dear may need $1.064."


async def test_the_limit_sent_is_what_is_left_and_never_more_than_the_model_takes(llm, provider):
    cases = [
        ("generic.m", {}, 500, {"max_tokens": 500}),
        ("generic.m", {"n": 3, "max_tokens": 100}, 500, {"max_tokens": 100}),
        ("generic.m", {"max_completion_tokens": 900}, 500, {"max_completion_tokens": 500}),
        ("generic.m?max_tokens=50000", {}, 20_000, {"max_tokens": 20_000}),
        ("generic.m", {}, 10**6, {"max_tokens": 4096}),
        ("generic.gpt-5", {}, 500, {"max_completion_tokens": 500}),
        ("openai.gpt-4o", {}, 16_000, {"max_completion_tokens": 16_000}),
        ("openai.gpt-4o", {}, 17_000, {}),
        ("responses.gpt-5", {}, 100_000, {"max_output_tokens": 100_000}),
        ("responses.gpt-5", {}, 10**6, {}),
        ("anthropic.claude-haiku-4-5", {}, 500, {"max_tokens": 500}),
        ("anthropic.claude-haiku-4-5", {}, 10**6, {"max_tokens": 8192}),
    ]
    for model, params, left, expected in cases:
        await llm.ask(model, params=params, allowance=Allowance(INPUT, tokens=1000 + left))
        assert limits(provider.requests.pop()) == expected, (model, params, left)


async def test_claudes_thinking_is_paid_from_the_same_allowance(llm, provider):
    for left in (6000, 1500):
        allowance = Allowance(INPUT, tokens=1000 + left)
        await llm.ask("anthropic.claude-haiku-4-5", params={"reasoning": "high"}, allowance=allowance)

    assert [(request["max_tokens"], request.get("thinking")) for request in provider.requests] == [
        (6000, {"type": "enabled", "budget_tokens": 3000}),
        (1500, None),
    ]


async def test_each_model_is_held_at_its_own_highest_price(llm, provider):
    allowance = Allowance(INPUT, cost=0.005001)
    reply = await llm.ask("generic.dear", fallbacks=("generic.cheap",), allowance=allowance)
    await llm.ask("generic.caching", allowance=allowance)
    await llm.ask("generic.free", allowance=Allowance(INPUT, cost=0.0))

    assert reply.message.model == "generic.cheap"
    assert [request.get("max_tokens") for request in provider.requests] == [400, 300, None]


async def test_what_a_provider_adds_for_tools_is_counted(llm, provider):
    for model in ("generic.m", "anthropic.claude-haiku-4-5"):
        await llm.ask(model, tools=(TOOL,), allowance=Allowance(1000, tokens=3000))

    assert [request["max_tokens"] for request in provider.requests] == [1680, 1100]


async def test_one_models_count_of_the_conversation_is_not_trusted_for_another(llm):
    messages = [HI, Message("assistant", (Text("word " * 1000),), "generic.m"), HI]
    allowance = Allowance(1100, tokens=2000)

    assert (await llm.ask("generic.m", messages, allowance)).finish == "stop"
    assert (await llm.ask("generic.other", messages, allowance)).code == OVER_BUDGET


async def test_an_unknown_price_fails_a_budget_in_dollars_even_in_a_fallback(llm, provider):
    provider.script = lambda request: Error(400)
    alone = await llm.ask(allowance=Allowance(INPUT, cost=100.0))
    second = await llm.ask("generic.cheap", fallbacks=("generic.m",), allowance=Allowance(INPUT, cost=100.0))

    assert (alone.code, [request["model"] for request in provider.requests]) == ("unknown_price", ["cheap"])
    assert "generic.prices" in alone.message and alone.message in second.message


async def test_only_a_reply_that_the_budget_cut_says_so(llm, provider):
    provider.script = lambda request: cut_off("It beg")
    cases = [({}, 500), ({"max_tokens": 100}, 500), ({}, 10**6)]
    replies = [await llm.ask(params=params, allowance=Allowance(INPUT, tokens=1000 + left)) for params, left in cases]

    assert [reply.finish for reply in replies] == ["budget", "length", "length"]


async def test_a_reply_with_no_usage_is_charged_by_its_bytes_under_a_budget_and_is_never_free(llm, provider):
    provider.script = lambda request: Raw([chunk(content="x" * 100), chunk("stop"), DONE])
    messages = [Message("user", (Text("y" * 500),))]
    usage = (await llm.ask("generic.cheap", messages, Allowance(INPUT, cost=1.0))).usage

    assert 500 < usage.input_tokens < 600 and 100 < usage.output_tokens < 120
    assert usage.cost == pytest.approx((usage.input_tokens + 10 * usage.output_tokens) / 1e6)
    assert (await llm.ask("generic.cheap")).usage.cost is None


async def test_a_call_that_takes_over_half_of_a_listed_window_reports_it(llm, provider):
    async def window(model, tokens):
        provider.script = lambda request: Reply("Hi.", usage=(tokens, 10))
        return (await llm.ask(model)).window

    assert await window("openai.gpt-4o", 63_000) is None
    assert await window("openai.gpt-4o", 64_000) == 128_000
    assert await window("anthropic.claude-haiku-4-5", 150_000) == 200_000
    assert await window("generic.gpt-4o", 100_000) is None
