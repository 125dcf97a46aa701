import pytest

from threadline import Agent, Media, tool
from threadline.errors import ConflictError, InvalidError, NotFoundError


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
