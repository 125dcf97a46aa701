"""retry, timeout, or_else and catch, on real NATS."""

import asyncio
import threading
from collections import Counter

import pytest

from tests.support.provider import Reply, calls
from tests.support.waiting import until
from tests.workflows.test_workflows import children_of, restart
from threadline import Agent, Flow, ToolContext, function, tool, workflow
from threadline.composition import counted, exponential, pipeline, spaced
from threadline.core import events as ev
from threadline.core.steps import Sleep
from threadline.failures import AgentError, AgentTimeoutError, ResourceError


def failing(times, tries, **how):
    def flaky(key: str) -> str:
        tries[key] += 1
        if tries[key] <= times:
            raise ResourceError("Busy.", **{"retryable": True} | how)
        return f"{key} at try {tries[key]}"

    return function(flaky)


async def sleeps(system, thread):
    effects = [event.effect for event in await system.events(thread) if isinstance(event, ev.StepStarted)]
    return [effect for effect in effects if isinstance(effect, Sleep)]


async def test_retry_takes_only_retryable_errors_and_stops_with_its_schedule(system):
    tries = Counter()
    agents = [
        failing(2, tries).retry(counted(2)).named("enough"),
        failing(3, tries).named("child").retry(counted(2)).named("short"),
        failing(1, tries, retryable=False).retry(counted(2)).named("final"),
        failing(1, tries, retryable=False).retry(counted(2), when=lambda e: e.kind == "resource").named("picked"),
    ]
    await system.start(*agents, *agents[1].reaches(), services=["agent"])
    runs = [await system.client.run(each.name, each.name) for each in agents]
    assert [run.output or run.error.code for run in runs] == [
        "enough at try 3",
        "resource",
        "resource",
        "picked at try 2",
    ]
    assert tries == {"enough": 3, "short": 3, "final": 1, "picked": 2}


async def test_a_jittered_retry_keeps_its_count_and_its_pauses_through_a_crash(system):
    tries = Counter()
    agent = failing(3, tries).retry(exponential(0.2, times=3).jittered()).named("patient")
    await system.start(agent, services=["agent"], lease=0.5)
    await system.client.run("patient", "x", thread="t", id="r", wait=0)

    async def is_in_second_pause():
        return len(await sleeps(system, "t")) >= 2

    await until(is_in_second_pause)
    await restart(system)
    run = await system.client.get("t", "r", wait=None)
    assert (run.output, len(await sleeps(system, "t"))) == ("x at try 4", 3)


@pytest.mark.parametrize("kind", ["tool", "child", "keyed tool", "keyed function"])
async def test_a_refund_is_not_paid_twice_unless_the_user_says_so(system, kind):
    paid = Counter()

    def pay(order: str, ctx: ToolContext) -> str:
        paid[order] += 1
        return "paid"

    refund = tool(pay, idempotent=kind == "keyed tool")

    @workflow(tools=[refund])
    async def desk(ctx, order: str) -> str:
        await (ctx.step(pay, order) if kind == "keyed function" else ctx.tool(refund, order=order))
        raise ResourceError("The receipt could not be written.", code="rate_limited", retryable=True)

    part = desk if kind == "child" else Flow("desk", desk.function)
    compositions = {
        "retry": part.retry(counted(2)).retry(counted(2)),
        "fallback": part.or_else(part),
        "apology": part.or_else(lambda order: "Sorry."),
        "insist": part.retry(counted(2), after_acts=True),
        "both": part.or_else(part, after_acts=True),
    }
    await system.start(desk, *(flow.named(name, tools=[refund]) for name, flow in compositions.items()))
    runs = {name: await system.client.run(name, name) for name in compositions}
    assert paid == {"retry": 1, "fallback": 1, "apology": 1, "insist": 3, "both": 2}
    assert (runs["retry"].error.retryable, runs["apology"].output) == (False, "Sorry.")


async def test_a_model_with_no_tools_is_retried_after_a_timeout_even_through_a_crash(system):
    never, writer = threading.Event(), Agent("writer")

    def script(request):
        return Reply(["Half", never]) if len(system.provider.requests) == 1 else "Whole."

    await system.start(writer, writer.timeout(3).retry(counted(1)).named("prompt"), script=script, lease=0.5)
    await system.client.run("prompt", "Go", thread="t", id="r", wait=0)
    await until(lambda: system.provider.requests)
    await restart(system)
    assert (await system.client.get("t", "r", wait=None)).output == "Whole."
    children = [await system.client.get(each, each, wait=None) for each in await children_of(system, "t")]
    assert [child.status for child in children] == ["cancelled", "completed"]
    never.set()


async def test_a_timeout_of_what_may_have_acted_is_not_retried(system):
    began = Counter()

    @tool
    async def refund() -> str:
        began["refund"] += 1
        await asyncio.Event().wait()

    payer = Agent("payer", tools=[refund])
    agents = [
        part.timeout(0.7).retry(spaced(0.01)).named(f"try {n}") for n, part in enumerate([payer, pipeline("payer")])
    ]
    await system.start(payer, *agents, script=lambda request: calls(("refund", {})))
    for count, agent in enumerate(agents, 1):
        error = (await system.client.run(agent.name, "Go", thread=agent.name)).error
        assert (error.code, error.retryable, len(await children_of(system, agent.name))) == ("timeout", False, 1)
        assert "may have taken effect" in error.message and began["refund"] <= count


async def test_catch_takes_the_errors_that_it_names_and_inline_code_fails_as_a_child_would(system):
    busy = failing(9, Counter())
    agents = [
        busy.catch(lambda error: error.message, AgentTimeoutError, ResourceError).named("caught"),
        busy.catch(lambda error: "never", AgentTimeoutError).named("missed"),
        function(len).map(lambda size: 1 // 0).catch(lambda error: error.message, AgentError).named("inline"),
    ]
    await system.start(*agents, services=["agent"])
    caught, missed, inline = [await system.client.run(each.name, "x") for each in agents]
    assert (caught.output, missed.error.code) == ("Busy.", "resource")
    assert inline.output.startswith("ZeroDivisionError")
