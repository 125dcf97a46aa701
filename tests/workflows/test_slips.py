"""A hurried author's mistakes in a workflow get an error, or the result that was meant."""

import pytest

from tests.plugins.puppet import echo
from tests.workflows.test_workflows import restart
from threadline import Agent, Media, function, workflow
from threadline.errors import SetupError
from threadline.failures import ResourceError


async def unawaited_approval(ctx):
    return await ctx.tool("echo") if ctx.approve("Pay?") else None


async def one_call_twice(ctx):
    return await ctx.gather(*[ctx.sleep(0.01)] * 2)


async def async_check(ctx):
    return await ctx.model("Hello.", check=echo)


@pytest.mark.parametrize(
    ("code", "words"),
    [(unawaited_approval, "Put `await`"), (one_call_twice, "each call once"), (async_check, "plain function")],
)
async def test_a_slip_fails_the_run_and_is_named(system, code, words):
    await system.start(workflow(code, name="desk", tools=[echo], model="passthrough"))
    assert words in (await system.client.run("desk", None)).error.message


async def test_a_step_cannot_change_the_workflows_data(system):
    def add_gift(items):
        items.append("gift")

    @workflow
    async def desk(ctx):
        await ctx.step(add_gift, items := ["lamp"])
        await ctx.step(len, items)
        await ctx.approve("Send?")
        return items

    await system.start(desk)
    run = await system.client.run("desk", None)
    await restart(system)
    assert (await system.client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)).output == ["lamp"]


async def test_a_check_holds_for_text_and_a_type_for_an_agent_that_is_given_as_an_object(system):
    counter, replies = Agent("counter", model="passthrough"), iter(["Bad.", "Good."])

    @workflow(calls=[counter], model="generic.scripted")
    async def desk(ctx):
        return [await ctx.model("Go.", check=lambda text: text != "Bad."), await ctx.call(counter, "7", output=int)]

    await system.start(desk, counter, script=lambda request: next(replies))
    assert (await system.client.run("desk", None)).output == ["Good.", 7]


async def test_attachments_are_refused(system):
    await system.start(function(echo).named("desk"))
    run = await system.client.run("desk", "See.", attachments=[Media("text/plain", b"Notes.")])
    assert "takes no attachments" in run.error.message


def test_a_class_of_error_is_no_function():
    with pytest.raises(SetupError, match=r"isinstance\(error, ResourceError\)"):
        function(echo).retry(when=ResourceError)
    with pytest.raises(SetupError, match=r"catch\(lambda error"):
        function(echo).catch(ResourceError)


@pytest.mark.parametrize("option", [{"instruction": "Give no advice."}, {"max_repairs": 0}, {"context": {"Time": str}}])
def test_an_option_of_a_models_loop_is_refused(option):
    with pytest.raises(SetupError, match=f"no use for {min(option)}"):
        workflow(async_check, **option)
