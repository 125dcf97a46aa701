import asyncio
import socket
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from threadline import Agent, Schedule, tool, workflow
from threadline.errors import SetupError
from threadline.testing import call


@workflow
async def remind(ctx, days: int) -> str:
    await ctx.sleep(timedelta(days=days))
    return (await ctx.now()).isoformat()


def test_a_sleep_of_years_ends_at_its_time_and_no_sooner(threadline_app):
    app = threadline_app(remind, now=datetime(2040, 1, 1, tzinfo=UTC))
    run = app.client.run("remind", 366, wait=0)
    app.advance(timedelta(days=366, seconds=-1))
    assert not app.client.get(run.thread, run.id).has_ended
    app.advance(days=3000)
    assert app.client.get(run.thread, run.id).output == "2041-01-01T00:00:00+00:00"
    assert app.client.run("remind", 0).status == "completed"
    with pytest.raises(SetupError, match="only goes forward"):
        app.advance(-1)


def test_every_tick_of_a_schedule_happens(threadline_app):
    app = threadline_app(Agent("digest", schedules={"daily": Schedule("0 9 * * *", "Go.")}), model=lambda _: "Done.")
    app.advance(hours=8)
    assert app.requests() == []
    app.advance(days=7)
    assert [each.text for each in app.requests()] == ["Go."] * 7


def test_a_call_that_would_never_return_fails_and_says_what_to_do(threadline_app):
    with pytest.raises(AssertionError, match="wait=0"):
        threadline_app(remind).client.run("remind", 1)


def use(threadline_app, function, **options):
    agent = Agent("a", tools=[tool(function, name="work", idempotent=True, **options)])
    app = threadline_app(agent, model=[call("work"), lambda request: request.text])
    return app.client.run("a", "Work.").output


def test_a_tool_times_out_on_the_virtual_clock(threadline_app):
    async def hang():
        await asyncio.sleep(86400)

    assert "timeout of 600 s" in use(threadline_app, hang, timeout=600)


def test_the_clock_does_not_run_ahead_of_a_thread_or_a_socket(threadline_app):
    def plain():
        time.sleep(0.2)
        return "Done."

    async def threaded():
        return await asyncio.to_thread(plain)

    async def networked():
        near, far = socket.socketpair()
        threading.Timer(0.2, far.sendall, [b"Done."]).start()
        with near, far:
            near.setblocking(False)
            return (await asyncio.get_running_loop().sock_recv(near, 100)).decode()

    assert [use(threadline_app, each, timeout=10) for each in (plain, threaded, networked)] == ["Done."] * 3


def test_a_test_may_hold_a_plain_tool_while_it_cancels_the_run(threadline_app):
    release = threading.Event()
    app = threadline_app(Agent("a", tools=[tool(lambda: release.wait(), name="work")]), model=[call("work")])
    run = app.client.run("a", "Work.", wait=0)
    assert app.client.cancel(run.thread, run.id).status == "cancelled"
    release.set()
