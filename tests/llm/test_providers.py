import json
from base64 import b64encode

import pytest
from structlog.testing import capture_logs

from tests.support.provider import Error, Raw, ScriptedProvider, in_turn
from threadline_llm.endpoint import Endpoint
from threadline_llm.failures import MAX_QUOTE_CHARACTERS

KEY = "sk-test/0123456789abcdefghij"


@pytest.mark.parametrize(
    ("model", "config", "mend"),
    [
        ("opnai.m", {}, "openai"),
        ("mine.m", {"providers": {"mine": {"api_key": "k"}}}, "Set providers.mine.base_url"),
        ("openai.gpt-4.1", {}, "Set OPENAI_API_KEY"),
        ("generic.m", {}, "Set generic.base_url"),
        ("ollama", {}, "`default_model`"),
        ("openai.m", {"openai": {"api_key": "${NO_SUCH_VARIABLE}"}}, "NO_SUCH_VARIABLE"),
        ("openai.m", {"openai": {"api_key": "sk-one\ntwo"}}, "Copy the key again"),
        ("ollama.m", {"ollama": {"default_headers": {"X Team": "a"}}}, "ollama.default_headers"),
    ],
)
async def test_a_provider_that_is_not_set_up_fails_the_call_and_says_the_mend(start, provider, model, config, mend):
    owner = await start(config=config)

    failure = await owner.ask(model)

    assert (failure.code, provider.requests) == ("provider_setup", [])
    assert mend in failure.message


async def test_a_key_added_to_dotenv_is_used_by_the_next_call_and_only_for_its_provider(start, provider, tmp_path):
    owner = await start()
    assert (await owner.ask("openai.m")).code == "provider_setup"

    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    await owner.ask("openai.m")
    await owner.ask("generic.m")

    assert [headers.get("Authorization") for headers in provider.headers] == [f"Bearer {KEY}", None]


async def test_a_section_gives_the_address_key_headers_and_default_model(start, provider):
    section = {"api_key": f"{KEY}\n", "default_model": "small", "default_headers": {"X-Team": "blue"}}
    owner = await start(config={"azure": {"base_url": f"{provider.base_url}/?api-version=1", **section}})

    assert (await owner.ask("azure")).message.model == "azure.small"
    assert (provider.headers[0]["Authorization"], provider.headers[0]["X-Team"]) == (f"Bearer {KEY}", "blue")


@pytest.mark.parametrize(
    "echo",
    [
        Error(401, f"Incorrect key: {KEY}."),
        Error(401, "Incorrect key: sk-test****ghij."),
        Error(500, f"{'x' * (MAX_QUOTE_CHARACTERS - 12)}{KEY}"),
        Raw([f"<p>Bearer {KEY.replace('/', '%2F')}</p>"], status=502),
        Raw([{"error": {"headers": {"Authorization": KEY}}}]),
        Raw([f"data: {KEY}\n\n"]),
        Raw([json.dumps({"choices": KEY}).replace("/", "\\/")]),
    ],
)
async def test_a_key_that_the_provider_echoes_reaches_no_failure_and_no_log(start, provider, echo):
    owner = await start(echo, config={"openai": {"api_key": KEY}})

    with capture_logs() as logs:
        failure = await owner.ask("openai.m")

    assert "[hidden]" in failure.message
    assert logs
    assert "sk-test" not in f"{failure}{logs}"


async def test_credentials_in_headers_and_in_the_address_are_hidden_too(start, provider):
    url = provider.base_url.replace("://", "://me:hunter2@") + "?key=q-secret"
    config = {"generic": {"base_url": url, "default_headers": {"X-Auth": "Token h-secret"}}}
    login = b64encode(b"me:hunter2").decode()
    owner = await start(Error(403, f"Saw hunter2 q-secret h-secret {login}"), config=config)

    assert "Saw [hidden] [hidden] [hidden] [hidden]." in (await owner.ask()).message
    assert provider.headers[0]["Authorization"] == f"Basic {login}"


async def test_a_short_value_of_any_header_is_hidden(start, provider, tmp_path):
    (tmp_path / ".env").write_text("TEST_TEAM=x7Qp")
    headers = {"X-Team": "${TEST_TEAM}", "X-Who": "Team blue9", "X-Version": "2"}
    config = {"generic": {"base_url": provider.base_url, "default_headers": headers}}
    owner = await start(Error(403, "Saw x7Qp, %20x7Qp and blue9 in version 2"), config=config)

    assert "Saw [hidden], %20[hidden] and [hidden] in version 2." in (await owner.ask()).message


async def test_a_key_reaches_no_traceback(start, monkeypatch):
    async def fail(*args):
        raise ValueError(f"Bad header {KEY}")

    monkeypatch.setattr(Endpoint, "exchange", fail)
    owner = await start(config={"openai": {"api_key": KEY}})

    with capture_logs() as logs:
        failure = await owner.ask("openai.m")

    assert "ValueError: Bad header [hidden]" in logs[0]["traceback"]
    assert KEY not in f"{failure}{logs}"


@pytest.mark.parametrize(("no_proxy", "answer"), [("", "By proxy."), ("127.0.0.1", "Direct.")])
async def test_proxy_variables_are_honoured(start, monkeypatch, no_proxy, answer):
    with ScriptedProvider(in_turn("By proxy.")) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.base_url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        owner = await start("Direct.")

        assert (await owner.ask()).message.text == answer
