import asyncio
from datetime import UTC, datetime

import genai_prices
import pytest

from tests.support.provider import Reply
from threadline.config import load_config
from threadline.core.messages import Usage
from threadline_llm.access import access_to
from threadline_llm.prices import Prices, Rates, load_catalogue, rates_of


def listed_cost(model, vendor):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    return pytest.approx(float(genai_prices.calc_price(usage, model, provider_id=vendor).total_price))


@pytest.fixture
def priced(start, provider):
    async def priced(model, usage=(1000, 100)):
        prices = {"mine": {"input": 2, "output": 10}, "free": {"input": 0, "output": 0}}
        config = {
            "openai": {"api_key": "k", "prices": {"gpt-4o": prices["mine"]}},
            "generic": {"base_url": provider.base_url, "prices": prices},
        }
        owner = await start(Reply("Hi.", usage=usage), config=config)
        return (await owner.ask(model)).usage.cost

    return priced


async def test_a_vendors_model_has_its_listed_price(priced):
    assert await priced("openai.gpt-4.1") == listed_cost("gpt-4.1", "openai")


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("generic.mine", 0.003),
        ("openai.gpt-4o", 0.003),
        ("passthrough", 0),
        ("openai.no-such-model", None),
        ("generic.gpt-4.1", None),
    ],
)
async def test_the_configs_prices_come_first_and_an_unknown_one_is_not_zero(priced, model, cost):
    assert await priced(model) == cost


@pytest.mark.parametrize(("model", "cost"), [("generic.mine", None), ("generic.free", 0)])
async def test_a_reply_with_no_count_of_tokens_has_no_cost_unless_the_model_is_free(priced, model, cost):
    assert await priced(model, usage=(0, 0)) == cost


async def test_a_users_own_provider_is_priced_by_its_address(tmp_path):
    (tmp_path / "threadline.yaml").write_text("providers: {mine: {base_url: 'https://api.x.ai/v1'}}")
    # No endpoint is made: the address is only matched against the catalogue.
    prices = Prices(access_to(load_config(tmp_path), "mine"), asyncio.create_task(asyncio.to_thread(load_catalogue)))

    assert (await prices.charge("grok-3", Usage(1000, 100))).cost == listed_cost("grok-3", "x-ai")


def test_cached_tokens_cost_as_input_unless_they_have_a_price():
    assert Rates(2, 10, cache_read=0).cost(Usage(1000, 0, None, 600, 300)) == 0.0008


@pytest.mark.parametrize("tokens", [5000, 300_000])
def test_the_sum_agrees_with_the_librarys_for_every_model(tokens):
    now, compared = datetime.now(UTC), 0
    theirs = genai_prices.Usage(input_tokens=tokens, output_tokens=70, cache_read_tokens=900, cache_write_tokens=400)
    for vendor in load_catalogue().providers:
        for model in vendor.models:
            if rates := rates_of(model, tokens, now):
                expected = model.calc_price(theirs, vendor, genai_request_timestamp=now).total_price
                assert rates.cost(Usage(tokens, 70, None, 900, 400)) == pytest.approx(float(expected)), model.id
                compared += 1
    assert compared > 1000
