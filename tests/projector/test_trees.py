from tests.projector.conftest import Tables
from tests.support.provider import calls
from threadline import Agent, tool, workflow
from threadline_projector.service import serve


async def test_a_tree_is_linked_and_what_it_spent_is_counted_once(system, database_url):
    billing = Agent("billing", tools=[tool(name="refund", approval=True)(lambda: "Paid.")])
    boss = Agent("boss", agents=[billing])

    @workflow
    async def root(ctx):
        return await ctx.call(boss, await ctx.model("Hi"))

    def script(request):
        if request["messages"][-1]["role"] == "tool" or not request.get("tools"):
            return "Done."
        name = request["tools"][0]["function"]["name"]
        return calls((name, {"input": "x"} if name == "billing" else {}))

    await system.start(root, boss, billing, script=script)
    tables = Tables(database_url, system.store)
    async with serve(system.store, database_url):
        [item] = (await system.client.run("root", None, thread="t")).waiting
        await tables.become("select origin ->> 'agent' from waiting order by agent", [None, "billing", "billing"])
        run = await system.client.answer("t", item.id, approve=True, wait=None)
        await tables.become("select status from runs", ["completed"] * 3)
    links = "select c.agent || p.agent from runs c join runs p on c.parent_thread = p.thread order by 1"
    assert tables.column(links) == ["billingboss", "bossroot"]
    assert tables.column("select input_tokens from runs where parent_run is null") == [run.usage.input_tokens] == [50]
    assert tables.column("select sum(input_tokens) from usage") == [50]
    assert tables.column("select text from messages where thread = 't' order by position") == ["null", "Done."]
