"""Model strings, aliases and fallbacks. The provider answers according to the model that it is asked for."""

from threading import Event

import pytest

from tests.support.provider import Error, Raw, Reply, chunk
from tests.support.waiting import until


@pytest.fixture
def models(start, provider):
    async def models(replies, section=None, config=None, **patience):
        provider.script = lambda request: replies[request["model"]]
        generic = {"base_url": provider.base_url, **(section or {})}
        return await start(config={"generic": generic, **(config or {})}, **patience)

    return models


def asked(provider):
    return [request["model"] for request in provider.requests]


async def test_params_are_over_a_strings_options_which_are_over_its_aliass(models, provider):
    owner = await models({"m": "Hi."}, config={"aliases": {"fast": "generic.m?seed=1&top_p=0.1&temperature=0.1"}})

    reply = await owner.ask("fast?top_p=0.2&temperature=0.2", params={"temperature": 0.3})
    await owner.ask("fast?top_p=0.2&temperature=0.2")

    sent = [[request[name] for name in ("seed", "top_p", "temperature")] for request in provider.requests]
    assert (reply.message.model, sent) == ("generic.m", [[1, 0.2, 0.3], [1, 0.2, 0.2]])


async def test_an_aliass_list_and_then_the_fallbacks_are_tried_each_with_its_own_options(models, provider):
    replies = {"a": Error(404), "b": Error(401), "c": "From c.", "d": "From d."}
    owner = await models(replies, config={"aliases": {"both": ["generic.a?seed=1", "generic.b"]}})

    reply = await owner.ask("both", fallbacks=("generic.c?seed=3", "generic.d"))

    assert reply.message.model == "generic.c"
    assert [(each["model"], each.get("seed")) for each in provider.requests] == [("a", 1), ("b", None), ("c", 3)]


async def test_readers_drop_what_a_failed_model_wrote(models):
    owner = await models({"a": Raw([chunk(content="Half"), seen := Event()]), "b": "Whole."}, attempts=1)
    outcome = await owner.send("generic.a", fallbacks=("generic.b",))
    await until(lambda: owner.deltas)
    seen.set()

    await outcome
    await until(lambda: len(owner.deltas) == 3)
    assert [(delta.kind, delta.text) for delta in owner.deltas] == [("text", "Half"), ("reset", ""), ("text", "Whole.")]


async def test_the_last_failure_says_what_each_model_said(models):
    owner = await models({"a": Error(404, "No such model"), "b": Error(503, "Busy")})

    failure = await owner.ask("generic.a", fallbacks=("openai.m", "generic.b"))

    _, first, second, third = failure.message.splitlines()
    assert (failure.code, failure.retryable) == ("provider_rejected", True)
    assert first.startswith("generic.a: ") and "No such model" in first
    assert second.startswith("openai.m: There is no key")
    assert third.startswith("generic.b: ") and "Busy" in third


@pytest.mark.parametrize(
    ("trouble", "attempts"),
    [(Error(429, headers={"retry-after": "50"}), 1), (Error(503), 4)],
    ids=["long pause", "short pauses"],
)
async def test_only_short_pauses_are_made_while_a_fallback_waits(models, provider, trouble, attempts):
    owner = await models({"a": trouble})

    assert (await owner.ask("generic.a", fallbacks=("passthrough",))).message.text == "Hi"
    assert len(provider.requests) == attempts


async def test_a_stall_of_the_providers_own_length_gives_way_at_once(models, provider):
    owner = await models({"a": Reply(delay=Event())}, {"stall_seconds": 0.2})

    assert (await owner.ask("generic.a", fallbacks=("passthrough",))).message.text == "Hi"
    await until(lambda: provider.hangups)
    assert asked(provider) == ["a"]


async def test_a_fallback_with_no_key_does_not_cut_the_retries_short(start):
    owner = await start(Error(429, headers={"retry-after-ms": "20"}), "Fine.", before_fallback=0.01)

    assert (await owner.ask(fallbacks=("openai.m",))).message.text == "Fine."


@pytest.mark.parametrize(("fallbacks", "words"), [(("genric.b",), "genric.b"), (("passthrough",) * 16, "16 models")])
async def test_a_mistake_in_the_fallbacks_is_reported_before_they_are_needed(start, provider, fallbacks, words):
    failure = await (await start()).ask(fallbacks=fallbacks)

    assert (failure.code, provider.requests) == ("provider_setup", [])
    assert words in failure.message


async def test_an_open_circuit_gives_way_to_a_fallback_on_the_same_provider(models, provider):
    owner = await models({"a": Error(503), "b": "From b."}, failures_to_open=2, between_trials=3600)

    for _ in range(3):
        assert (await owner.ask("generic.a", fallbacks=("generic.b",))).message.text == "From b."

    assert asked(provider) == ["a", "a", "b", "b", "b"]


async def test_calls_with_no_fallback_outlast_a_short_outage_that_opens_the_circuit(start, provider):
    owner = await start(Error(503), Reply(["Back", rest := Event()]), "Fine.", failures_to_open=1, between_trials=0.1)
    trial = await owner.send()
    await until(lambda: owner.deltas)

    assert (await owner.ask()).message.text == "Fine."
    rest.set()
    assert (await trial).message.text == "Back"
