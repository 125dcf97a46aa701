"""Tools that a run's caller runs."""

import pytest

from tests.replay.shop import replayed
from tests.support.provider import calls
from threadline import Agent, Plugin, tool
from threadline.errors import InvalidError

LOCATE = {"name": "locate", "description": "Where the user is."}


def script(request):
    last = request["messages"][-1]
    return f"Heard: {last['content']}" if last["role"] == "tool" else calls((last["content"], {"exact": True}))


@pytest.mark.parametrize(
    ("decision", "heard"),
    [
        ({"result": {"city": "Oslo"}}, '{"city":"Oslo"}'),
        ({"text": "Oslo"}, "Oslo"),
        ({"approve": False, "reason": "No GPS."}, "No GPS."),
    ],
)
async def test_a_call_waits_through_a_restart_for_its_result_and_replays(system, decision, heard):
    await system.start(agent := Agent("a"), script=script)
    [item] = (await system.client.run("a", "locate", thread="t", client_tools=[LOCATE])).waiting
    assert (item.kind, item.tool, item.arguments) == ("client_tool", "locate", {"exact": True})
    await system.stop("agent")
    await system.add("agent")
    with pytest.raises(InvalidError, match="of kind client_tool"):
        await system.client.answer("t", item.id, approve=True)
    assert (await system.client.answer("t", item.id, wait=30, **decision)).output.endswith(heard)
    assert "There is no tool 'locate'" in (await system.client.run("a", "locate", thread="t")).output
    assert (await replayed(system, "t", agent)).difference is None


async def test_a_fork_waits_for_a_result_of_its_own(system):
    await system.start(Agent("a"), script=script)
    run = await system.client.run("a", "locate", thread="t", client_tools=[LOCATE])
    await system.client.fork("t", to="f")
    [item] = (await system.client.get("f", run.id, wait=30)).waiting
    assert (await system.client.answer("f", item.id, text="Bergen", wait=30)).output == "Heard: Bergen"
    assert (await system.client.get("t", run.id)).status == "waiting"


@pytest.mark.parametrize(("is_shown", "heard"), [(True, "The agent's own."), (False, "There is no tool 'locate'")])
async def test_it_never_stands_in_for_a_tool_of_the_agent(system, is_shown, heard):
    @tool(when=lambda ctx: is_shown)
    async def locate(exact: bool) -> str:
        """Ours."""
        return "The agent's own."

    await system.start(Agent("a", tools=[locate]), script=script)
    assert heard in (await system.client.run("a", "locate", client_tools=[LOCATE])).output
    assert LOCATE["description"] not in str(system.provider.requests)


async def test_hooks_see_the_call_and_its_result(system):
    class Careful(Plugin):
        def before_tool(self, ctx):
            ctx.arguments["exact"] = False

        def after_tool(self, ctx):
            ctx.result = ctx.result.replace("Oslo", "Norway")

    await system.start(Agent("a", plugins=[Careful()]), script=script)
    [item] = (await system.client.run("a", "locate", thread="t", client_tools=[LOCATE])).waiting
    assert item.arguments == {"exact": False}
    assert (await system.client.answer("t", item.id, result=["Oslo"], wait=30)).output == 'Heard: ["Norway"]'


async def test_bad_tools_are_refused(system):
    await system.start(Agent("a"))
    for tools, why in [
        ([{"name": "a b"}], "needs a name"),
        ([LOCATE, LOCATE], "same name"),
        ([{"name": "a", "parameters": {"type": "string"}}], "must be a JSON Schema"),
        ([{"name": f"t{n}"} for n in range(129)], "128 client tools"),
        (["locate"], "Each client tool has"),
    ]:
        with pytest.raises(InvalidError, match=why):
            await system.client.run("a", "Hi", client_tools=tools)
