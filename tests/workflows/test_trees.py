"""The "Many agents" promises, with every service in this process."""

import asyncio
from collections import Counter

from tests.support.provider import Reply, calls
from tests.support.waiting import until
from tests.workflows.test_workflows import children_of, has_ended, restart
from threadline import Agent, Budget, tool, workflow
from threadline.core import events as ev


def by_instruction(**scripts):
    """Each agent's instruction is its name. It says "{name} done" once it has seen results for its own calls."""

    def script(request):
        name, last = request["messages"][0]["content"], request["messages"][-1]
        is_asked = last["role"] == "user" and "do not call it again" not in last["content"]
        is_new_here = is_asked or f"You are {name}" in str(request["messages"][-3:])
        return scripts[name] if is_new_here and name in scripts else f"{name} done"

    return script


def ledger_tools():
    done = Counter()

    @tool
    def send_email() -> str:
        done["email"] += 1
        return "sent"

    @tool(approval=True)
    def refund(amount: int) -> str:
        done[amount] += 1
        return "refunded"

    return done, send_email, refund


async def test_a_sub_agent_goes_on_where_it_paused_and_its_parent_repeats_nothing(system):
    done, send_email, refund = ledger_tools()
    billing = Agent("billing", "billing", tools=[refund], description="Refunds.")
    boss = Agent("boss", "boss", tools=[send_email], agents=[billing])
    script = by_instruction(
        boss=calls(("send_email", {}), ("billing", {"input": "17"})), billing=calls(("refund", {"amount": 5}))
    )
    await system.start(boss, billing, script=script)
    [item] = (await system.client.run("boss", "Go", thread="t")).waiting
    assert (item.tool, item.thread, item.origin.agent) == ("refund", "t", "billing")
    run = await system.client.answer("t", item.id, approve=True, arguments={"amount": 4}, by="ann", wait=None)
    assert (run.output, done, run.usage.input_tokens) == ("boss done", {"email": 1, 4: 1}, 40)
    assert system.provider.requests[-1]["messages"][-1]["content"] == "billing done"


async def test_an_approval_two_levels_down_is_answered_at_the_root_after_everything_restarts(system):
    done, _, refund = ledger_tools()
    billing = Agent("billing", "billing", tools=[refund])

    @workflow
    async def desk(ctx, text):
        return await ctx.gather(ctx.call(billing, text), ctx.call(billing, text))

    @workflow
    async def triage(ctx, text):
        return await ctx.call(desk, text)

    async def both():
        waiting = (await system.client.get("t", "r")).waiting
        return len(waiting) == 2 and waiting

    await system.start(
        triage, desk, billing, script=by_instruction(billing=calls(("refund", {"amount": 5}))), lease=0.5
    )
    await system.client.run("triage", "Go", thread="t", id="r")
    first, second = await until(both)
    for name in ("agent", "tools", "llm"):
        await system.crash(name)
        await system.add(name)
    await system.client.answer("t", first.id, approve=True)
    await system.client.answer(second.origin.thread, second.id, approve=False)
    await until(lambda: has_ended(system, "t", "completed"))
    assert ((await system.client.get("t", "r")).output, done) == (["billing done"] * 2, {5: 1})


async def test_of_two_handoffs_one_takes_effect_and_answers_later_messages(system):
    done, send_email, _ = ledger_tools()
    closed = Agent("closed", "closed", accepts=lambda ctx: "We are closed.")
    billing, sales = Agent("billing", "billing", tools=[tool(name="bill")(lambda: "billed")]), Agent("sales", "sales")
    triage = Agent("triage", "triage", tools=[send_email], handoffs=[closed, billing, "sales"])
    wanted = [(f"transfer_to_{name}", {"context": name}) for name in ("closed", "billing", "sales")]
    script = by_instruction(triage=calls(*wanted, ("send_email", {})))
    await system.start(triage, closed, billing, sales, script=script, lease=0.5)
    run = await system.client.run("triage", "Go", thread="t")
    results = [message["content"] for message in system.provider.requests[-1]["messages"][-4:]]
    assert "We are closed." in results[0] and "goes to billing" in results[2] and results[3] == "sent"
    await restart(system)
    later = await system.client.run("triage", "More", thread="t")
    assert [(each.output, each.answered_by) for each in (run, later)] == [("billing done", "billing")] * 2
    assert [event.context for event in await system.events("t") if isinstance(event, ev.HandedOff)] == ["billing"]
    assert (done, system.provider.requests[-1]["tools"][0]["function"]["name"]) == ({"email": 1}, "bill")


async def test_handoff_ping_pong_meets_its_limit(system):
    def script(request):
        if "Answer it now" in request["messages"][-1]["content"]:
            return "Fine."
        return calls((request["tools"][0]["function"]["name"], {}))

    await system.start(Agent("ping", handoffs=["pong"]), Agent("pong", handoffs=["ping"]), script=script)
    assert (await system.client.run("ping", "Go", thread="t")).output == "Fine."
    assert (await system.event_types("t")).count("thread.handed_off") == 8


async def test_a_tree_stops_within_its_budget_and_a_restart_does_not_refill_it(system):
    looper = Agent("looper", tools=[tool(name="look", idempotent=True)(lambda: "Nothing.")], max_iterations=1000)

    @workflow(budget=Budget(tokens=10_000))
    async def root(ctx):
        errors = await ctx.map(looper, "abc", return_exceptions=True)
        return [error.code for error in errors]

    def script(request):
        return Reply(calls=(("look", {}),), usage=(40 + 10 * len(request["messages"]), 10))

    await system.start(root, looper, script=script, lease=0.5)
    await system.client.run("root", None, thread="t", id="r", wait=0)
    await until(lambda: len(system.provider.requests) > 12)
    await restart(system)
    run = await system.client.get("t", "r", wait=None)
    billed = sum(50 + 10 * len(request["messages"]) for request in system.provider.requests)
    assert run.output == ["budget_exhausted"] * 3
    # Each child stops when what it has left would not cover one more call, which by then is under 1,000 tokens.
    assert 7000 < billed == run.usage.input_tokens + run.usage.output_tokens <= 10_000


async def test_results_are_matched_by_place_and_only_the_unfinished_child_is_outstanding(system):
    gates, began = {name: asyncio.Event() for name in "ABC"}, Counter()

    @tool
    async def work(name: str) -> str:
        began[name] += 1
        await gates[name].wait()
        return name.lower()

    @workflow(tools=[work])
    async def worker(ctx, name: str):
        return await ctx.tool(work, name=name)

    @workflow
    async def root(ctx):
        return await ctx.map(worker, "ABC")

    async def charged(count):
        return (await system.event_types("t")).count("step.charged") == count

    await system.start(root, worker, lease=0.5)
    await system.client.run("root", None, thread="t", id="r", wait=0)
    for count, name in enumerate("CA", 1):
        gates[name].set()
        await until(lambda count=count: charged(count))
    await restart(system)
    gates["B"].set()
    assert ((await system.client.get("t", "r", wait=None)).output, began) == (["a", "b", "c"], dict.fromkeys("ABC", 1))


async def test_a_deadline_reaches_the_whole_tree(system):
    @workflow
    async def sleeper(ctx):
        await ctx.status("deadline", "known" if ctx.deadline else "none")
        await ctx.sleep(3600)

    @workflow
    async def root(ctx):
        await ctx.call(sleeper, None)

    await system.start(root, sleeper, services=["agent"])
    assert (await system.client.run("root", None, thread="t", timeout=1)).error.code == "timeout"
    [child] = await children_of(system, "t")
    run = await system.client.get(child, child, wait=None)
    assert (run.has_ended, run.statuses, run.parent.thread) == (True, {"deadline": "known"}, "t")


async def test_a_handoff_does_not_lift_the_first_agents_budget(system):
    def script(request):
        return Reply(calls=((request["tools"][0]["function"]["name"], {}),), usage=(500, 10))

    looper = Agent("looper", tools=[tool(name="look", idempotent=True)(lambda: "Nothing.")])
    await system.start(Agent("door", handoffs=[looper], budget=Budget(tokens=5000)), looper, script=script)
    run = await system.client.run("door", "Go")
    assert (run.error.code, run.answered_by) == ("budget_exhausted", "looper")
    assert run.usage.input_tokens + run.usage.output_tokens <= 5000
