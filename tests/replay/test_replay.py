"""Today's code against a record."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest

from tests.replay.shop import replayed
from tests.support.provider import calls, in_turn
from threadline import Agent, Plugin, workflow
from threadline.client import Client
from threadline.errors import SetupError
from threadline.plugins import Deny
from threadline.store.recent import completed, recent_threads


async def test_unchanged_code_replays_clean_and_touches_nothing(system, shop):
    async def traces():
        last = await system.store.bus.last(system.store.subjects.LOG, system.store.subjects.log(address))
        return last.sequence, len(system.provider.requests), shop.done.total()

    address = (await system.client.recording("s")).address
    before = await traces()
    verdicts = [await replayed(system, thread) for thread in "sd"]
    assert [(each.difference, each.threads, each.steps) for each in verdicts] == [(None, 1, 7), (None, 2, 13)]
    assert await traces() == before


@pytest.mark.parametrize("thread", ["s", "d"])
async def test_one_changed_word_of_a_prompt_is_shown_even_in_a_child(system, shop, thread):
    changed = dataclasses.replace(shop.support, instruction="Be brief and rude.")
    difference = (await replayed(system, thread, changed, shop.desk)).difference
    assert difference.headline == "support differs in the prompt"
    assert difference.text().split("\n")[3:] == ["- Be brief and kind.", "+ Be brief and rude.", "?              ^^^^"]
    assert (difference.thread == thread) == (thread == "s")


class Halving(Plugin):
    def before_tool(self, ctx):
        if ctx.tool == "refund":
            ctx.arguments["amount"] //= 2


class Forbidding(Plugin):
    def before_tool(self, ctx):
        return Deny("Closed.")


class Watching(Plugin):
    def after_tool(self, ctx):
        self.was_replay = ctx.is_replay


@pytest.mark.parametrize(
    ("change", "subject", "line"),
    [
        (lambda shop: {"tools": shop.tools[:2]}, "the tools", "- email: Tell the customer."),
        (lambda shop: {"model": "generic.other"}, "the model", "+ generic.other"),
        (lambda shop: {"params": {"temperature": 0}}, "the model's parameters", '+   "temperature": 0'),
        (lambda shop: {"plugins": [Halving()]}, "the arguments of `ask (approval) about refund`", '+   "amount": 24'),
        (lambda shop: {"plugins": [Forbidding()]}, "the order of steps", "+ refuse look_up"),
    ],
)
async def test_the_first_difference_is_named(system, shop, change, subject, line):
    difference = (await replayed(system, "s", dataclasses.replace(shop.support, **change(shop)))).difference
    assert difference.subject == subject
    assert line in difference.text()


async def test_a_plugin_that_only_watches_is_no_difference_and_knows_of_the_replay(system, shop):
    verdict = await replayed(system, "s", dataclasses.replace(shop.support, plugins=[plugin := Watching()]))
    assert (verdict.difference, plugin.was_replay) == (None, True)


async def test_a_workflow_that_takes_other_steps_or_gives_other_output_differs(system, shop):
    def changed(before=None, after=None):
        async def desk(ctx, order: str):
            if before:
                await before(ctx)
            output = await shop.desk.function(ctx, order)
            return after(output) if after else output

        return workflow(tools=shop.desk.tools)(desk)

    async def difference(**how):
        return (await replayed(system, "d", shop.support, changed(**how))).difference

    assert await difference() is None
    early = await difference(before=lambda ctx: ctx.step(shop.book, "twice"))
    assert (early.subject, early.recorded, early.today.split("\n")[0]) == (
        "the order of steps",
        "keep uuid",
        "run book",
    )
    late = await difference(after=lambda output: output | {"answer": "No."})
    assert (late.subject, json.loads(late.today)["answer"]) == ("the output", "No.")
    assert "book twice" not in shop.done


async def test_a_child_of_another_app_is_answered_from_the_record(system, shop):
    del system.agents["support"]
    verdict = await replayed(system, "d")
    assert (verdict.difference, verdict.absent) == (None, {"support"})
    with pytest.raises(SetupError, match=r"no agent 'support' to replay\. It has: desk"):
        await replayed(system, "s")


async def test_a_warm_worker_s_record_replays_cold_with_the_mcp_server_off(system, tmp_path):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "tools/servers/plain.py")]}
    config = f"mcp: {json.dumps({'servers': {'plain': server | {'cwd': str(tmp_path)}}})}"
    asking = calls(("orders_get", {"id": 1}))
    script = in_turn("Warming up.", asking, "Done.", asking, "Done again.")
    await system.start(Agent("a", servers=["plain"]), script=script, config=config)
    await system.client.run("a", "Warm up", thread="other")
    outputs = [(await system.client.run("a", "Ping", thread="t")).output for _ in range(2)]
    for service in ("tools", "llm", "agent"):
        await system.stop(service)
    journal = (tmp_path / "journal").read_text()
    verdict = await replayed(system, "t")
    assert (outputs, journal.count("orders_get")) == (["Done.", "Done again."], 2)
    assert (verdict.difference, (tmp_path / "journal").read_text()) == (None, journal)
    assert verdict.steps >= 6


async def test_a_diff_cannot_drive_the_terminal(system):
    await system.start(Agent("a", "Old \x1b[2J"))
    await system.client.run("a", "Hi", thread="t\N{RIGHT-TO-LEFT OVERRIDE}")
    text = (await replayed(system, "t\N{RIGHT-TO-LEFT OVERRIDE}", Agent("a", "New \x1b[2J"))).difference.text()
    assert (text.isascii(), "\x1b" in text, r"+ New \x1b[2J" in text) == (True, False, True)


@pytest.mark.parametrize("window", [1, 3, 5, 4096])
async def test_an_agent_s_latest_threads_are_found_whole_across_windows(system, monkeypatch, window):
    monkeypatch.setattr("threadline.store.recent.WINDOW", window)
    await system.start(Agent("a"), Agent("b"))
    for agent, thread in ("a1", "b2", "a3", "a4", "a1"):
        await system.client.run(agent, "Hi" * (5000 if thread == "3" else 1), thread=thread)
        await Client(system.store, "default-too").run("a", "Hi", thread=f"beside {thread}")
    await system.stop("agent")

    async def latest(tenant, limit):
        found = [await completed(system.store, each) async for each in recent_threads(system.store, tenant, "a", limit)]
        assert found == [await system.client.recording(each.address.thread) for each in found]
        return "".join(each.address.thread for each in found)

    assert [await latest("default", 2), await latest("default", 9), await latest("x", 9)] == ["14", "143", ""]
