from contextlib import asynccontextmanager

import pytest

from threadline import Agent, NotDone, tool, workflow
from threadline.errors import SetupError
from threadline.testing import TestApp, assert_replays, call

PAY = [call("pay"), lambda request: request.text]


def shop(ledger, **options):
    def pay() -> str:
        ledger.append("paid")
        return "Paid."

    return Agent("shop", tools=[tool(pay, **options)])


@pytest.mark.parametrize(
    "point",
    [
        {"before": "pay"},
        {"after": "pay"},
        {"at": "run.queued"},
        {"at": "step.completed"},
        {"at": lambda event: getattr(getattr(event, "effect", None), "tool", None) == "pay"},
    ],
)
def test_a_new_worker_finishes_the_run_and_pays_once(threadline_app, point, tmp_path):
    app = threadline_app(agent := shop(ledger := []), model=PAY)
    began = app.now
    app.crash("agent", **point)
    run = app.client.run("shop", "Pay.")
    assert (run.output, ledger) == ("Paid.", ["paid"])
    assert (app.now - began).total_seconds() >= 3, "Nobody waited for the dead worker's lease."
    assert_replays(app.export(run.thread, tmp_path / "run.jsonl"), agent)


@pytest.mark.parametrize(("moment", "payments"), [("before", 0), ("after", 1)])
def test_a_tool_whose_executor_dies_has_an_unknown_outcome(threadline_app, moment, payments):
    app = threadline_app(shop(ledger := []), model=PAY)
    app.crash("tools", **{moment: "pay"})
    run = app.client.run("shop", "Pay.")
    assert (run.waiting[0].kind, len(ledger), len(app.calls("pay"))) == ("unknown_outcome", payments, payments)
    assert app.client.answer(run.thread, run.waiting[0].id, resolve="retry", wait=None).output == "Paid."


def test_an_idempotent_tool_runs_again_after_each_crash(threadline_app):
    app = threadline_app(shop(ledger := [], idempotent=True), model=PAY)
    app.crash("tools", after="pay")
    app.crash("tools", after="pay")
    run = app.client.run("shop", "Pay.")
    assert (run.output, len(ledger), app.event_types(run.thread).count("step.lost")) == ("Paid.", 3, 2)


def test_a_fake_has_its_own_reconcile_and_never_the_real_one(threadline_app):
    def never_began():
        raise NotDone

    agent = shop([], reconcile=lambda: "The real bank was asked.")
    for fake, status in (
        ("Faked.", "waiting"),
        (tool(lambda: "Faked.", name="pay", reconcile=never_began), "completed"),
    ):
        app = threadline_app(agent, model=PAY, tools={"pay": fake})
        app.crash("tools", before="pay")
        run = app.client.run("shop", "Pay.")
        assert (run.status, run.output) == (status, "Faked." if status == "completed" else None)


def test_a_crash_now_closes_resources_and_a_workflow_goes_on_from_its_record(threadline_app):
    story = []

    @asynccontextmanager
    async def pool():
        story.append("opened")
        try:
            yield
        finally:
            story.append("closed")

    @workflow(resources={"pool": pool})
    async def order(ctx, text: str) -> str:
        await ctx.step(lambda: story.append("reserved"), name="reserve")
        return await ctx.ask("Which colour?")

    app = threadline_app(order)
    run = app.client.run("order", "A hat.")
    app.crash("agent")
    assert app.client.answer(run.thread, run.waiting[0].id, text="Red.", wait=None).output == "Red."
    app.close()
    assert story == ["opened", "reserved", "closed", "opened", "closed"]


def test_a_crash_that_never_came_fails_the_test():
    with pytest.raises(AssertionError, match="after 'pay', which never came"), TestApp(shop([]), model=["No."]) as app:
        app.crash("tools", after="pay")
        app.client.run("shop", "Pay.")


@pytest.mark.parametrize(
    ("service", "point", "text"),
    [
        ("llm", {}, "not 'llm'"),
        ("agent", {"at": "step.complete"}, "Did you mean 'step.completed'"),
        ("agent", {"before": "pai"}, "Did you mean 'pay'"),
        ("agent", {"before": "pay", "after": "pay"}, "Give one of"),
    ],
)
def test_a_point_that_cannot_come_is_refused(threadline_app, service, point, text):
    with pytest.raises(SetupError, match=text):
        threadline_app(shop([])).crash(service, **point)
