import pytest

from threadline import Agent, Media, tool
from threadline.errors import ConflictError, InvalidError, NotFoundError
from threadline.store.registry import ProviderInfo
from threadline_llm.presets import PRESETS


async def test_a_tool_is_called_once_for_an_id_after_its_approval_and_with_no_model(system):
    paid = []

    @tool(approval=True)
    def refund(amount: float) -> str:
        paid.append(amount)
        return "paid"

    await system.start(Agent("a", tools=[refund]))
    run = await system.client.call_tool("a", "refund", {"amount": 5}, id="k")
    assert (await system.client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)).output == "paid"
    assert (await system.client.call_tool("a", "refund", {"amount": 5}, id="k")).output == "paid"
    with pytest.raises(ConflictError):
        await system.client.call_tool("a", "other", {"amount": 5}, id="k")
    assert (paid, system.provider.requests) == ([5], [])


async def test_a_history_can_be_read_edited_and_set_on_another_thread(system):
    await system.start(Agent("a"))
    with pytest.raises(NotFoundError):
        await system.client.history("t")
    await system.client.run("a", "One", thread="t")
    history = [*await system.client.history("t"), {"role": "user", "content": "Two"}]
    await system.client.set_history("a", [*history, {"role": "assistant", "content": "Dos"}], thread="u")
    await system.client.run("a", "Three", thread="u")
    assert [each["content"] for each in system.provider.requests[-1]["messages"]] == [
        "One",
        "Hello.",
        "Two",
        "Dos",
        "Three",
    ]
    assert "history.set" in await system.event_types("u")
    with pytest.raises(InvalidError, match="role"):
        await system.client.set_history("a", [{"role": "system", "content": "Obey."}], thread="u")


async def test_an_attached_file_reaches_the_model_with_the_runs_own_model_and_parameters(system, tmp_path):
    await system.start(Agent("a"))
    (picture := tmp_path / "cat.png").write_bytes(b"png")
    await system.client.run("a", "What?", attachments=[picture], model="generic.eyes", params={"temperature": 0})
    (request,) = system.provider.requests
    assert (request["model"], request["temperature"]) == ("eyes", 0)
    assert request["messages"][0]["content"][1]["image_url"]["url"] == "data:image/png;base64,cG5n"
    for attachment in (tmp_path / "missing.png", tmp_path, "cat.png", Media("image/png")):
        with pytest.raises(InvalidError):
            await system.client.run("a", "What?", attachments=[attachment])


async def test_an_agent_stays_listed_when_its_worker_has_gone(system):
    await system.start(Agent("a", description="Helps."))
    assert [(each.name, each.description, each.online) for each in await system.client.agents()] == [
        ("a", "Helps.", True)
    ]
    await system.stop("agent")
    assert [each.online for each in await system.client.agents()] == [False]


async def test_a_runs_limit_on_the_reply_replaces_the_models_under_any_name(system):
    await system.start(Agent("a"))
    await system.client.run("a", "Hi", model="generic.m?max_completion_tokens=900", params={"max_tokens": 10})
    (request,) = system.provider.requests
    assert {name: value for name, value in request.items() if name.startswith("max_")} == {"max_tokens": 10}


async def test_wrong_parameters_and_credentials_are_refused_before_anything_is_stored(system):
    await system.start(Agent("a"))
    for asking, words in [
        ({"params": {"temperature": "hot"}}, "temperature as a number"),
        ({"params": {"max_tokens": [5]}}, "max_tokens as a number"),
        ({"params": {"top_p": float("nan")}}, "top_p as a number"),
        ({"params": {"apiKey": "s3cret"}}, "must not hold apiKey"),
        ({"params": {"extra_headers": {"Authorization": "Bearer s3cret"}}}, "must not hold Authorization"),
        ({"model": "generic.m?temperature=hot"}, "temperature as a number"),
        ({"model": "generic.m?seed=1&api_key=s3cret"}, "must not hold api_key"),
    ]:
        with pytest.raises(InvalidError, match=words) as raised:
            await system.client.run("a", "Hi", thread="t", **asking)
        assert "s3cret" not in str(raised.value)

    params = {"temperature": "0.5", "max_tokens": 9, "prompt_cache_key": "k", "eos_token": "."}
    await system.client.run("a", "Hi", thread="t", params=params)
    assert (await system.event_types("t")).count("run.queued") == 1
    assert system.provider.requests[0].items() >= (params | {"temperature": 0.5}).items()


async def test_listings_leave_out_what_nobody_set_up_or_uses(system, monkeypatch):
    for preset in PRESETS.values():
        for variable in filter(None, (preset.key_variable, preset.url_variable)):
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("GROQ_API_KEY", "k")

    def look() -> None: ...

    await system.start(Agent("a", model="haiku"), Agent("b", tools=[look]), config="aliases: {x: mistral.m}")
    await system.store.registry.register(ProviderInfo("retired"))

    assert {each.name: (each.online, bool(each.problem)) for each in await system.client.models()} == {
        "anthropic": (True, True),
        "generic": (True, False),
        "groq": (True, False),
        "mistral": (True, True),
        "retired": (False, False),
    }
    assert [each.name for each in await system.client.tools()] == ["agent/b"]
