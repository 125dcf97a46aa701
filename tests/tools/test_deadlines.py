import asyncio
import threading
from contextlib import suppress

import pytest

from tests.support.waiting import until
from threadline.core.steps import NOT_DONE, UNKNOWN_OUTCOME
from threadline.tools import NotDone, tool

SHORT = 0.05


@pytest.fixture
def gate():
    """Holds threads until it is set, or the test ends."""
    gate = threading.Event()
    yield gate
    gate.set()


def never_done():
    raise NotDone


async def test_a_timeout_is_an_unknown_outcome_unless_the_tool_is_idempotent(offer, owner):
    stopped = []

    @tool(timeout=SHORT)
    async def slow():
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    @tool(timeout=SHORT, idempotent=True)
    async def slow_lookup():
        await slow()

    await offer(slow, slow_lookup)
    assert (await owner.call("slow")).code == UNKNOWN_OUTCOME
    assert (await owner.call("slow_lookup", idempotent=True)).code == "timeout"
    await until(lambda: len(stopped) == 2)


async def test_a_timeout_holds_when_the_tool_swallows_cancellation_and_its_result_comes_late(offer, owner):
    release = asyncio.Event()

    @tool(timeout=SHORT)
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await release.wait()
        await release.wait()
        return "paid"

    await offer(stubborn)
    assert (await owner.call("stubborn", step="1.1")).code == UNKNOWN_OUTCOME
    release.set()
    [late] = await owner.late_reports()
    assert (late.step, late.attempt, late.result.text) == ("1.1", 1, "paid")


async def test_an_error_caused_by_the_timeout_does_not_settle_the_outcome_but_a_threads_own_does(offer, owner, gate):
    @tool(timeout=SHORT)
    async def interrupted():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            raise ConnectionError from None

    @tool(timeout=SHORT)
    def declined():
        gate.wait()
        raise ValueError("declined")

    await offer(interrupted, declined)
    await owner.call("interrupted")
    await owner.call("declined")
    gate.set()
    assert [late.error.message for late in await owner.late_reports()] == ["ValueError: declined"]


async def test_reconcile_is_not_believed_while_the_call_still_runs(offer, owner, gate):
    await offer(tool(lambda: gate.wait(), name="pay", timeout=SHORT, reconcile=never_done))
    assert (await owner.call("pay", step="1.1")).code == UNKNOWN_OUTCOME
    assert (await owner.reconcile("pay", of="1.1")).code == "cannot_tell"
    assert (await owner.reconcile("pay", of="1.2")).code == NOT_DONE
    gate.set()
    await owner.late_reports()
    assert (await owner.reconcile("pay", of="1.1")).code == NOT_DONE


async def test_a_cancelled_call_stops_if_it_can_and_reports_late_if_it_cannot(offer, owner, gate):
    began, stopped = [], []

    def pay():
        began.append(True)
        gate.wait()
        return "paid"

    async def wait():
        began.append(True)
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    await offer(pay, wait)
    calls = [asyncio.create_task(owner.call(name, step=name)) for name in ("pay", "wait")]
    await until(lambda: len(began) == 2)
    await owner.abandon("pay")
    await owner.abandon("wait")
    await until(lambda: stopped)
    gate.set()
    assert [(late.step, late.result.text) for late in await owner.late_reports()] == [("pay", "paid")]
    for call in calls:
        call.cancel()


async def test_sync_tools_run_side_by_side_off_the_event_loop(offer, owner):
    meeting = threading.Barrier(3, timeout=30)
    await offer(tool(lambda: meeting.wait(), name="meet"))
    results = await asyncio.gather(*(owner.call("meet") for _ in range(3)))
    assert sorted(result.text for result in results) == ["0", "1", "2"]


async def test_a_tool_that_sticks_is_refused_by_name_and_starves_no_other(offer, owner, gate):
    await offer(tool(lambda: gate.wait(), name="stuck", timeout=SHORT), tool(lambda: "ok", name="well"), threads=2)
    assert [(await owner.call("stuck")).code for _ in range(2)] == [UNKNOWN_OUTCOME] * 2
    refusal = await owner.call("stuck")
    assert refusal.code == "busy" and "2 earlier calls" in refusal.message
    assert (await owner.call("well")).text == "ok"

    async def runs_again():
        return getattr(await owner.call("stuck"), "text", None) == "true"

    gate.set()
    await until(runs_again)


async def test_a_call_that_never_got_a_thread_is_known_not_to_have_run(offer, owner, gate):
    ran = []

    def hog():
        ran.append("hog")
        gate.wait()

    await offer(hog, tool(lambda: ran.append("pay"), name="pay", timeout=SHORT), threads=1)
    hogging = asyncio.create_task(owner.call("hog"))
    await until(lambda: ran)
    assert (await owner.call("pay")).code == "busy"
    gate.set()
    await hogging
    assert ran == ["hog"]


async def test_stopping_lets_a_call_in_hand_finish(offer, owner):
    began, release = asyncio.Event(), asyncio.Event()

    async def pay():
        began.set()
        await release.wait()
        return "paid"

    async def takes_no_more():
        with owner.store.bus.mailbox() as mailbox:
            await owner.store.bus.publish(owner.store.subjects.tool_calls(owner.toolbox), b"", mailbox.subject)
            reply = await mailbox.get(SHORT)
        return reply is not None and reply.nobody

    stop = await offer(pay, drain=30)
    call = asyncio.create_task(owner.call("pay"))
    await began.wait()
    stopping = asyncio.create_task(stop())
    await until(takes_no_more)
    release.set()
    assert (await call).text == "paid"
    await stopping
