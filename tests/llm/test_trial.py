from threading import Event

import pytest

from tests.support.provider import Error, Reply, cut_off, in_turn
from threadline.config import load_config
from threadline_llm import trial


@pytest.fixture
def tried(provider, tmp_path):
    async def tried(reply, name="generic", model=None):
        provider.script = in_turn(reply)
        (tmp_path / "threadline.yaml").write_text(f"generic: {{base_url: '{provider.base_url}', api_key: my-secret}}")
        return await trial.try_provider(load_config(tmp_path), name, model)

    return tried


async def test_a_trial_asks_once_for_a_few_tokens(tried, provider):
    assert await tried(cut_off("O"), model="m") is None
    assert [(request["model"], request["max_tokens"]) for request in provider.requests] == [("m", 16)]


@pytest.mark.parametrize(
    ("reply", "model", "code"),
    [
        (Error(401, "Not my-secret"), None, "provider_auth"),
        (Error(404), "m", "provider_rejected"),
        (Error(503), "m", "provider_unavailable"),
    ],
)
async def test_a_failure_is_reported_without_a_retry_or_the_key(tried, provider, reply, model, code):
    failure = await tried(reply, model=model)

    assert (failure.code, len(provider.requests)) == (code, 1)
    assert "my-secret" not in failure.message


async def test_with_no_model_to_ask_for_a_refusal_of_the_name_is_an_answer(tried):
    assert await tried(Error(404)) is None


async def test_a_missing_key_is_reported(tried):
    assert "OPENAI_API_KEY" in (await tried("Hi.", "openai")).message


async def test_a_trial_is_bounded(tried, monkeypatch):
    monkeypatch.setattr(trial, "TRIAL_SECONDS", 0.1)

    assert (await tried(Reply(delay=Event()))).code == "provider_timeout"
