"""Plugins through real NATS: what they can do, and what becomes of a run when one goes wrong."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import pytest

import threadline_agent.service
from tests.plugins.puppet import echo, hooks, plan, puppet, rulings, shown
from tests.support.provider import Error, Reply
from threadline import Agent, Delta, Plugin, Toolbox, ToolContext, tool
from threadline.errors import SetupError
from threadline.plugins import Ask, Guardrail, ModelMetrics, Permissions, Reminder, Rule, Stop, Supply

PHASES = "run_start turn_start before_model after_model before_tool after_tool turn_end run_end".split()  # noqa: SIM905
ECHO = ("echo", {"text": "hi"})


async def test_a_hook_that_goes_wrong_fails_its_own_run_by_name_and_no_other(system, monkeypatch):
    release = threading.Event()
    faults = {
        "raised ZeroDivisionError": lambda: 1 / 0,
        "raised SystemExit": sys.exit,
        "raised CancelledError": lambda: _raise(asyncio.CancelledError),
        "StopIteration": lambda: next(iter(())),
        "returned object": object,
        "timeout of 2 s": release.wait,
        "within its timeout": lambda: asyncio.Event().wait(),
    }

    def faulty(place, otherwise=None):
        def function(*arguments):
            metadata = arguments[-1].metadata
            return faults[metadata["fault"]]() if metadata.get("at") == place else otherwise

        return function

    monkeypatch.setattr(Plugin, "timeout", 2)
    places = [f"Audit.{phase}" for phase in PHASES]
    guard = faulty("guardrail(polite).run_start")
    agent = Agent(
        "a",
        tools=[tool(echo, when=faulty("when(echo).before_model", True))],
        plugins=[hooks("Audit", **{place.split(".")[1]: faulty(place) for place in places})],
        guardrails=[Guardrail(lambda text, ctx: guard(ctx), name="polite", timeout=2)],
        stop=faulty("stop(function).turn_end", False),
        context={"Notes": faulty("context(Notes).before_model")},
    )
    await system.start(agent, script=puppet)
    named = ["guardrail(polite).run_start", "stop(function).turn_end", "context(Notes).before_model"]
    cases = [(place, fault) for place in (*named, "when(echo).before_model", places[5]) for fault in faults]
    cases += [(place, "raised ZeroDivisionError") for place in places]
    try:
        metadata = [{"at": place, "fault": fault} for place, fault in cases] + [{}] * 5
        runs = await asyncio.gather(*(system.client.run("a", plan(ECHO), metadata=each) for each in metadata))
    finally:
        release.set()
    assert [run.output for run in runs[len(cases) :]] == ["hi"] * 5
    for (place, fault), run in zip(cases, runs, strict=False):
        assert (run.status, run.error.code) == ("failed", "hook_failed")
        assert f"The hook {place} failed." in run.error.message and fault in run.error.message


def _raise(error):
    raise error


async def test_stuck_hooks_do_not_use_up_the_threads_of_others(system, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(threadline_agent.service, "MAX_THREADS", 2)
    stuck = hooks(timeout=0.2, run_start=lambda ctx: release.wait())
    await system.start(Agent("stuck", plugins=[stuck]), Agent("well", lambda ctx: "Be well."))
    try:
        for _ in range(3):
            assert (await system.client.run("stuck", "Hi")).error.code == "hook_failed"
        assert (await system.client.run("well", "Hi", wait=20)).output == "Hello."
    finally:
        release.set()


async def test_a_change_that_cannot_be_recorded_fails_the_run_and_leaves_the_state(system):
    changes = [
        ("run_start", "state", {"n": object()}),
        ("run_start", "state", None),
        ("run_start", "input", object()),
        ("turn_start", "metrics", {"n": "many"}),
        ("before_model", "tools", ["echo"]),
        ("before_model", "model", None),
        ("after_model", "text", 5),
        ("after_model", "text", None),
        ("before_tool", "arguments", None),
        ("before_tool", "arguments", [1]),
        ("after_tool", "result", None),
        ("run_end", "output", "\ud800"),
    ]

    def spoil(phase):
        return lambda ctx: setattr(ctx, *case[1:]) if (case := changes[ctx.metadata["case"]])[0] == phase else None

    plugin = hooks(**{phase: spoil(phase) for phase in PHASES})
    await system.start(Agent("a", tools=[echo], state={"n": 1}, plugins=[plugin]), script=puppet)
    for at, change in enumerate(changes):
        run = await system.client.run("a", plan(ECHO), metadata={"case": at})
        assert run.error and f"The hook Hooks.{change[0]} failed." in run.error.message, change
        assert await system.client.state(run.thread) == {"n": 1}


async def test_hooks_change_the_request_and_the_result_and_the_heavier_decision_stands(system):
    def cool(ctx):
        ctx.params["temperature"] = 0

    def shout(ctx):
        ctx.result = ctx.result.upper()

    first = hooks("First", before_model=cool, after_tool=shout, before_tool=lambda ctx: decisions[ctx.user][0])
    decisions = {"none": (None, None), "dry": (Supply({"n": 1}), Ask()), "stop": (Stop("enough", "Bye"), Supply(1))}
    second = hooks("Second", before_tool=lambda ctx: decisions[ctx.user][1])
    await system.start(Agent("a", tools=[echo], plugins=[first, second]), script=puppet)
    outputs = [(await system.client.run("a", plan(ECHO), user=user, thread=user)).output for user in decisions]
    assert outputs == ["HI", '{"n":1}', "Bye"]
    assert {request["temperature"] for request in system.provider.requests} == {0}
    assert [each.by for each in await rulings(system, "none")] == [("First",), (), ("First",), ("First",)]


async def test_reminders_come_every_so_often_after_a_tool_and_when_a_predicate_holds(system):
    reminders = [
        Reminder("every", every=2),
        Reminder("after", after="oth*"),
        Reminder(lambda ctx: f"turn {ctx.turn}", when=lambda ctx: ctx.turn == 4),
    ]
    await system.start(Agent("a", tools=[echo, tool(echo, name="other")], plugins=reminders), script=puppet)
    await system.client.run("a", plan(("other", {}), ECHO, ("other", {"text": []}), ECHO))
    last = [request["messages"][-1]["content"] for request in system.provider.requests[1:]]
    assert last == ["after", "every", "turn 4", "every"]


async def test_model_metrics_are_recorded_and_tokens_still_stream(system):
    await system.start(Agent("a", plugins=[ModelMetrics()]), script=lambda request: Reply(["One ", 0.2, "two."]))
    updates = [update async for update in system.client.stream("a", "Hi", thread="t")]
    assert "".join(update.text for update in updates if isinstance(update, Delta)) == "One two."
    (ruling,) = await rulings(system, "t")
    assert ruling.metrics.pop("model.seconds") >= 0.2
    assert ruling.metrics == {"model.input_tokens": 10, "model.output_tokens": 5, "model.cache_read_tokens": 0}


async def test_on_error_words_the_message_and_keeps_the_code(system):
    agent = Agent("a", on_error=lambda error, ctx: f"Sorry, {ctx.user}." if ctx.user else None)
    await system.start(agent, script=lambda request: Error(400, "Bad wiring."))
    worded, plain = [(await system.client.run("a", "Hi", user=user)).error for user in ("ann", None)]
    assert (worded.code, worded.message) == (plain.code, "Sorry, ann.") and "Bad wiring." in plain.message


async def test_a_run_that_waits_for_approval_finishes_under_a_new_prompt_tools_and_plugins(system):
    old = [Permissions([Rule(ask="echo")]), hooks(**dict.fromkeys(PHASES, lambda ctx: None))]
    await system.start(
        Agent("less", "Old.", tools=[echo], plugins=old),
        Agent("more", tools=[tool(echo, approval=True)]),
        script=puppet,
    )
    runs = [await system.client.run(name, plan(ECHO)) for name in ("less", "more")]
    new = {"tools": [tool(echo, name="extra"), echo]}
    system.deploy(
        Agent("less", "New.", **new),
        Agent("more", lambda ctx: "New.", **new, plugins=old, guardrails=[lambda text: True], state={"n": 1}),
    )
    for service in ("agent", "tools"):
        await system.stop(service)
        await system.add(service)
    for run in runs:
        assert (await system.client.answer(run.thread, run.waiting[0].id, wait=None, approve=True)).output == "hi"
        request = system.provider.requests[-1]
        assert (request["messages"][0]["content"], shown(request)) == ("New.", ["extra", "echo"])


async def test_resources_are_open_once_and_only_in_the_service_that_needs_them(system):
    history = []

    def resource(name):
        @asynccontextmanager
        async def opener():
            history.append(f"+{name}")
            yield name
            history.append(f"-{name}")

        return opener

    def look(ctx: ToolContext) -> list[str]:
        return sorted(ctx.resources.values())

    own = {"own": resource("tool")}
    box = Toolbox(
        "box", [tool(look, resources=own), tool(look, name="too", resources=own)], resources={"db": resource("box")}
    )
    plugin = hooks(resources={"own": resource("plugin")}, turn_start=lambda ctx: ctx.remind(str(ctx.resources)))
    agent = Agent("a", toolboxes=[box], plugins=[plugin], resources={"db": resource("agent")})
    await system.start(agent, script=puppet, services=["llm", "agent"])
    assert history == ["+agent", "+plugin"]
    await system.add("tools")
    assert (await system.client.run("a", plan(("look", {})))).output == '["box","tool"]'
    assert system.provider.requests[-1]["messages"][-1]["content"] == "{'db': 'agent', 'own': 'plugin'}"
    await system.stop("tools")
    await system.stop("agent")
    assert history[2:] == ["+box", "+tool", "-tool", "-box", "-plugin", "-agent"]

    def broken():
        raise OSError("No route")

    history.clear()
    resources = {"first": resource("first"), "db": broken}
    system.deploy(Agent("a", resources=resources, tools=[tool(look, resources=resources)]))
    for service, whose in (("agent", "agent 'a'"), ("tools", "tool 'look'")):
        with pytest.raises(SetupError, match=f"The resource 'db' of {whose} did not open. OSError: No route."):
            await system.add(service)
    assert history == ["+first", "-first"] * 2
