"""People in the loop: cancelling, approving, asking, pausing, and talking to a busy thread."""

import asyncio
import json

import pytest

from tests.support.provider import calls
from tests.support.system import SERVICES
from tests.support.waiting import until
from threadline import Agent, Budget, tool
from threadline.errors import ConflictError


def script(request):
    """A message that is a list gives the calls to make. Any other is answered with what followed the last reply."""
    messages = request["messages"]
    if messages[-1]["role"] == "user" and messages[-1]["content"].startswith("[["):
        return calls(*map(tuple, json.loads(messages[-1]["content"])))
    last_reply = max((index for index, each in enumerate(messages) if each["role"] == "assistant"), default=-1)
    return "Heard: " + " | ".join(each["content"] for each in messages[last_reply + 1 :] if each["role"] != "system")


def refunds(*amounts):
    return [("refund", {"amount": amount}) for amount in amounts]


SLOW = [("slow", {"seconds": 60})]


class Shop:
    def __init__(self, system):
        self.system, self.paid = system, []
        self.began, self.release = asyncio.Event(), asyncio.Event()

    async def open(self, slots=64, **options):
        @tool(approval=True)
        async def refund(amount: int) -> str:
            self.paid.append(amount)
            return f"paid {amount}"

        @tool(timeout=120)
        async def slow(seconds: int) -> str:
            self.began.set()
            await asyncio.wait_for(self.release.wait(), seconds)
            return "rested"

        await self.system.start(Agent("shop", tools=[refund, slow], **options), script=script, slots=slots)
        self.client = self.system.client

    async def say(self, input, **options):
        return await self.client.run("shop", input, **{"thread": "t", **options})

    async def get_busy(self):
        await self.say(SLOW, id="first", wait=0)
        await self.began.wait()

    async def answer(self, item, wait=None, **decision):
        return await self.client.answer(item.thread, item.id, wait=wait, **decision)

    async def ended(self, id, thread="t"):
        async def has_ended():
            return (run := await self.client.get(thread, id)).has_ended and run

        return await until(has_ended)

    async def restart(self):
        await self.system.close()
        for name in SERVICES:
            await self.system.add(name)


@pytest.fixture
def shop(system):
    return Shop(system)


async def test_a_cancelled_call_gets_a_result_and_the_next_turn_is_answered(shop):
    await shop.open()
    await shop.get_busy()
    assert (await shop.client.cancel("t", "first")).status == "cancelled"
    assert (await shop.say("hello")).output == "Heard: hello"
    call, result = shop.system.provider.requests[-1]["messages"][-4:-2]
    assert result["tool_call_id"] == call["tool_calls"][0]["id"]
    assert "cancelled" in result["content"]


async def test_three_refunds_are_decided_apart_in_any_order(shop):
    await shop.open()
    items = (await shop.say(refunds(10, 20, 30))).waiting
    assert len({item.id for item in items}) == 3
    await shop.answer(items[2], approve=True)
    await until(lambda: shop.paid)
    await shop.answer(items[1], approve=False, reason="Not ours.")
    run = await shop.answer(items[0], approve=True)
    assert shop.paid == [30, 10]
    assert run.output == "Heard: paid 10 | Error: A person denied this call, so it did not run. Not ours. | paid 30"


async def test_a_message_queues_visibly_behind_an_approval(shop):
    await shop.open()
    (item,) = (await shop.say(refunds(10), id="first")).waiting
    news = await shop.say("any news?", wait=0.3)
    assert (news.status, news.waiting_for, shop.paid) == ("queued", "the earlier run first", [])
    assert (await shop.answer(item, approve=True)).output == "Heard: paid 10"
    assert (await shop.ended(news.id)).output == "Heard: any news?"


async def test_with_steer_a_message_is_answered_while_the_approval_stays_open(shop):
    await shop.open(on_busy="steer")
    (item,) = (await shop.say(refunds(10), id="first")).waiting
    for text in ("any news?", "yes, I approve"):
        assert (await shop.say(text)).output.endswith(text)
    assert ((await shop.client.get("t", "first")).waiting, shop.paid) == ([item], [])
    assert ((await shop.answer(item, approve=True)).status, shop.paid) == ("completed", [10])
    assert (await shop.say("thanks")).output == "Heard: thanks"


async def test_a_hundred_approvals_hold_no_slot_and_a_decision_counts_once(shop):
    await shop.open(slots=2)
    runs = await asyncio.gather(*(shop.say(refunds(number), thread=f"t{number}") for number in range(100)))
    assert {run.status for run in runs} == {"waiting"}
    assert (await shop.say("hello", thread="new")).output == "Heard: hello"
    twice = await asyncio.gather(*(shop.answer(runs[7].waiting[0], approve=True, by=by) for by in ("ann", "bob")))
    assert ([run.output for run in twice], shop.paid) == (["Heard: paid 7"] * 2, [7])


async def test_steer_hands_a_message_to_the_next_turn(shop):
    await shop.open()
    await shop.get_busy()
    second = asyncio.create_task(shop.say("hurry", id="second", on_busy="steer"))

    async def is_queued():
        return (await shop.system.event_types("t")).count("run.queued") == 2

    await until(is_queued)
    shop.release.set()
    assert ((await second).joined, (await second).output) == ("first", "Heard: rested | hurry")
    assert (await shop.ended("first")).output == "Heard: rested | hurry"


async def test_interrupt_cancels_what_is_ahead(shop):
    await shop.open()
    await shop.get_busy()
    await shop.say("queued", id="second", wait=0)
    assert (await shop.say("stop", on_busy="interrupt")).output == "Heard: stop"
    assert [(await shop.client.get("t", id)).status for id in ("first", "second")] == ["cancelled"] * 2


async def test_reject_fails_the_message_and_leaves_the_run_alone(shop):
    await shop.open(on_busy="reject")
    await shop.get_busy()
    assert (await shop.say("hello")).error.code == "busy"
    shop.release.set()
    assert (await shop.ended("first")).output == "Heard: rested"


@pytest.mark.parametrize("is_down", [False, True])
async def test_an_approval_expires_on_its_timer_even_while_everything_is_down(shop, is_down):
    await shop.open(approval_timeout=1)
    (item,) = (await shop.say(refunds(10), id="r")).waiting
    if is_down:
        await shop.system.stop("agent")
        await until(lambda: shop.system.store.bus.now() > item.expires)
        await shop.restart()
    assert "Nobody approved this call in time" in (await shop.ended("r")).output
    with pytest.raises(ConflictError):
        await shop.answer(item, approve=True)
    assert shop.paid == []


async def test_a_question_is_answered_after_everything_has_restarted(shop):
    await shop.open(human_input=True)
    (item,) = (await shop.say([("ask_human", {"question": "Which order?"})])).waiting
    assert (item.kind, item.text) == ("question", "Which order?")
    await shop.restart()
    assert (await shop.answer(item, text="17")).output == "Heard: 17"


async def test_a_pause_lets_the_step_in_hand_end_and_outlasts_a_restart(shop):
    await shop.open()
    await shop.get_busy()
    (item,) = (await shop.client.pause("t", "first", by="ann", reason="Audit")).waiting
    assert (item.kind, item.text) == ("paused", "Paused by ann: Audit")
    shop.release.set()

    async def has_rested():
        return "rested" in repr(await shop.system.events("t"))

    await until(has_rested)
    await shop.restart()
    assert (await shop.client.pause("t", "first")).waiting == [item]
    assert len(shop.system.provider.requests) == 1
    assert (await shop.client.resume("t", "first", wait=None)).output == "Heard: rested"


async def test_a_paused_run_does_not_act_on_an_approval_until_it_is_resumed(shop):
    await shop.open()
    (item,) = (await shop.say(refunds(10), id="r")).waiting
    await shop.client.pause("t", "r")
    assert ([each.kind for each in (await shop.answer(item, approve=True)).waiting], shop.paid) == (["paused"], [])
    assert (await shop.client.resume("t", "r", wait=None)).output == "Heard: paid 10"


async def test_a_run_can_be_paused_before_any_worker_has_seen_it(shop):
    await shop.open()
    await shop.system.stop("agent")
    await shop.say("hello", id="r", wait=0)
    await shop.client.pause("t", "r")
    await shop.system.add("agent")
    assert [item.kind for item in (await shop.client.get("t", "r", wait=None)).waiting] == ["paused"]
    assert (await shop.client.resume("t", "r", wait=None)).output == "Heard: hello"


async def test_a_budget_waits_for_a_top_up(shop):
    await shop.open()
    (item,) = (await shop.say("hello", budget=Budget(tokens=1, on_exhausted="wait"))).waiting
    assert item.kind == "budget"
    assert (await shop.answer(item, tokens=50_000)).output == "Heard: hello"
