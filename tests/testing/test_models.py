import threading
from datetime import timedelta

import pytest
from pydantic import BaseModel

from threadline import Agent, App, Budget, Delta, workflow
from threadline.errors import NotFoundError, SetupError
from threadline.testing import Failure, Reply, ScriptError, TestApp, call


def add(a: int, b: int) -> int:
    return a + b


class Sum(BaseModel):
    total: int


adder = Agent("adder", "You add.", tools=[add])


def test_replies_come_in_order_and_the_requests_can_be_read(threadline_app):
    app = threadline_app(App(adder), model=[[call("add", a=1, b=2), call("add", a=3, b=4)], "3 and 7."])
    assert app.client.run("adder", "Add.", user="ann").output == "3 and 7."
    first, second = app.requests()
    assert (first.instruction, first.tools, first.text, first.user) == ("You add.", ["add"], "Add.", "ann")
    assert (second.text, [each.name for each in second.results]) == ("3\n7", ["add", "add"])
    app.script(["More."])
    assert app.client.run("adder", "Again.").output == "More."


def test_a_typed_output_is_checked_and_repaired(threadline_app):
    app = threadline_app(Agent("typed", output=Sum), model=[{"total": "many"}, Sum(total=3)])
    assert app.client.run("typed", "Add.").output == {"total": 3}
    assert "total" in app.requests()[1].text


def test_each_agent_has_its_own_script_and_a_star_stands_for_the_rest(threadline_app):
    @workflow(calls=[adder, other := Agent("other")])
    async def both(ctx, text: str) -> list[str]:
        return [await ctx.call(other, text), await ctx.call(adder, text), await ctx.model(text)]

    async def echo(request):
        return f"{request.agent}: {request.text}"

    app = threadline_app(both, model={"adder": ["Four."], "*": echo})
    assert app.client.run("both", "Hi").output == ["other: Hi", "Four.", "both: Hi"]
    assert len(app.requests("adder")) == 1


def test_a_script_that_runs_out_fails_the_call_and_says_where(threadline_app):
    app = threadline_app(adder, model=[call("add", a=1, b=2)])
    with pytest.raises(ScriptError, match=r"(?s)'adder' makes model call 2, and its script has run out.*'3'"):
        app.client.run("adder", "Add.")
    with pytest.raises(ScriptError, match=r"it has no script.*Did you mean 'adder'"):
        threadline_app(adder, model={"ader": ["Hi."]}).client.run("adder", "Add.")


@pytest.mark.parametrize(
    ("script", "error", "text"),
    [
        (lambda request: pytest.fail("Not this."), pytest.fail.Exception, "Not this"),
        (lambda request: 1 / 0, ZeroDivisionError, "division"),
        (lambda request: None, ScriptError, "None is no reply"),
        ([["Adding.", call("add")]], ScriptError, "mixes calls"),
    ],
)
def test_a_scripts_mistake_is_raised_in_the_test(threadline_app, script, error, text):
    with pytest.raises(error, match=text):
        threadline_app(adder, model=script).client.run("adder", "Add.")


def test_a_model_can_fail_be_cut_short_and_be_slow(threadline_app):
    app = threadline_app(adder, model=[Failure("rate_limited", "Slow down."), Reply("Fo", finish="length", seconds=90)])
    began = app.now
    assert app.client.run("adder", "Add.").error.code == "rate_limited"
    assert app.client.run("adder", "Add.").stop_reason == "length"
    assert app.now - began == timedelta(seconds=90)


def test_a_reply_over_the_budget_waits_for_a_top_up(threadline_app):
    app = threadline_app(adder, model=[Reply(calls=[call("add", a=1, b=2)], cost=0.6), Reply("3", cost=0.6)])
    run = app.client.run("adder", "Add.", budget=Budget(cost=1, on_exhausted="wait"))
    assert [item.kind for item in run.waiting] == ["budget"]
    run = app.client.answer(run.thread, run.waiting[0].id, cost=1, wait=None)
    assert (run.output, run.usage.cost) == ("3", 1.2)


def test_replies_are_streamed(threadline_app):
    *updates, run = threadline_app(adder, model=["Four."]).client.stream("adder", "Add.")
    assert [each.text for each in updates if isinstance(each, Delta)] == [run.output] == ["Four."]


async def test_it_works_in_an_async_test_with_async_code_and_tenants(threadline_app):
    app = threadline_app(adder, model=["Four."])
    run = app.drive(lambda client: client.run("adder", "Add.", thread="t"))
    assert app.client.get("t", run.id).output == "Four."
    with pytest.raises(NotFoundError):
        app.connect("other").get("t", run.id)


def test_mistakes_in_starting_and_using_an_app_are_named_and_leave_no_thread(tmp_path):
    for members, options, text in [
        ((), {}, "no agent to test"),
        ((tmp_path, adder), {}, "Give it alone"),
        ((adder,), {"model": "Hello."}, "list of replies"),
        ((Agent("needy", requires=["magic"]),), {}, "magic"),
    ]:
        with pytest.raises(SetupError, match=text):
            TestApp(*members, **options)
    with TestApp(adder, model=lambda request: app.now) as app, pytest.raises(SetupError, match="Do this in the test"):
        app.client.run("adder", "Add.")
    with pytest.raises(SetupError, match="is closed"):
        app.client.run("adder", "Add.")
    assert "threadline-test-app" not in [each.name for each in threading.enumerate()]
