import asyncio
import json
import threading

import pytest

import threadline
from tests.support.provider import Reply, calls, in_turn
from threadline import Agent, Delta, Entry, Run, tool
from threadline.client import Client, feed
from threadline.errors import ConflictError, InvalidError, NotFoundError, SetupError, TooLargeError, UnavailableError


@tool(approval=True)
def refund() -> str:
    return "paid"


async def waiting_run(system):
    await system.start(Agent("a", tools=[refund]), script=in_turn(calls(("refund", {})), "Done."))
    return await system.client.run("a", "Refund", thread="t")


async def test_a_stream_gives_events_tokens_and_the_run_as_it_changes(system):
    await system.start(Agent("a"), script=in_turn(Reply(["Hel", 0.05, "lo."])))
    updates = [update async for update in system.client.stream("a", "Hi")]
    assert "".join(update.text for update in updates if isinstance(update, Delta)) == "Hello."
    assert [update.id for update in updates if isinstance(update, Entry)] == [1, 2, 3, 4, 5, 6]
    assert [update.phase for update in updates if isinstance(update, Run)] == ["idle", "thinking", "finished"]
    assert updates[-1].output == "Hello."


async def test_watching_after_an_event_gives_only_the_later_ones(system):
    run = await waiting_run(system)
    seen = len(await system.events("t"))
    await system.client.answer("t", run.waiting[0].id, approve=True)
    updates = [update async for update in system.client.watch("t", run.id, after=seen)]
    ids = [update.id for update in updates if isinstance(update, Entry)]
    assert ids == list(range(seen + 1, len(await system.events("t")) + 1))
    assert updates[-1].output == "Done."


async def test_a_reader_that_misses_the_feed_gets_everything_from_the_log(system, monkeypatch):
    monkeypatch.setattr(feed, "MAX_UNREAD_BYTES", 0)
    monkeypatch.setattr(feed, "POLL_SECONDS", 0.05)
    await system.start(Agent("a"))
    updates = [update async for update in system.client.stream("a", "Hi")]
    assert [update.id for update in updates if isinstance(update, Entry)] == [1, 2, 3, 4, 5, 6]


async def test_following_a_thread_that_does_not_exist_yet(system):
    await system.start(Agent("a"))
    with pytest.raises(NotFoundError):
        await system.events("t")
    events = system.client.events("t", after=4, follow=True)
    first, _ = await asyncio.gather(anext(events), system.client.run("a", "Hi", thread="t"))
    assert first.as_dict()["id"] == 5
    await events.aclose()


@pytest.mark.parametrize("worker_is_up", [True, False])
async def test_an_id_names_one_run_and_one_input(system, worker_is_up):
    await system.start(Agent("a"), Agent("b"))
    if not worker_is_up:
        await system.stop("agent")
    wait = None if worker_is_up else 0
    first, second = await asyncio.gather(*(system.client.run("a", "Hi", id="k", wait=wait) for _ in range(2)))
    assert first == second == await system.client.get(first.thread, "k")
    with pytest.raises(ConflictError, match="another input"):
        await system.client.run("a", "Other", id="k", wait=wait)
    with pytest.raises(ConflictError, match="belongs to the agent 'a'"):
        await system.client.run("b", "Hi", id="k", wait=wait)


@pytest.mark.parametrize("worker_is_up", [True, False])
async def test_of_two_different_answers_sent_together_one_is_refused(system, worker_is_up):
    run = await waiting_run(system)
    if not worker_is_up:
        await system.stop("agent")
    answers = (Client(system.store).answer("t", run.waiting[0].id, approve=approve) for approve in (True, False))
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["ConflictError", "Run"]


async def test_a_run_can_be_cancelled_before_any_worker_has_seen_it(system):
    await system.start(Agent("a"))
    await system.stop("agent")
    run = await system.client.run("a", "Hi", wait=0)
    assert (await system.client.cancel(run.thread, run.id)).waiting_for == "a worker for the agent a"
    await system.add("agent")
    assert (await system.client.get(run.thread, run.id, wait=None)).status == "cancelled"
    assert system.provider.requests == []


async def test_tenants_do_not_share_threads(system):
    await system.start(Agent("a"))
    run = await system.client.run("a", "Hi", thread="t")
    with pytest.raises(NotFoundError):
        await Client(system.store, "other").get("t", run.id)


@pytest.mark.parametrize(
    ("request_", "error", "reason"),
    [
        ({"agent": "b"}, NotFoundError, "There is no agent 'b'. The agents are: a."),
        ({"input": "x" * 9_000_000}, TooLargeError, "8388608"),
        ({"input": json.loads("[" * 40 + "]" * 40)}, InvalidError, "32 levels"),
        ({"input": object()}, InvalidError, "JSON"),
        ({"input": "\ud800", "id": "k"}, InvalidError, "JSON"),
        ({"wait": "3"}, InvalidError, "number of seconds"),
        ({"thread": ""}, InvalidError, "not empty"),
        ({"thread": "a\nb"}, InvalidError, "control characters"),
        ({"id": "\ud800"}, InvalidError, "control characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_is_refused_before_anything_is_stored(system, request_, error, reason):
    await system.start(Agent("a"), services=["agent"])
    with pytest.raises(error, match=reason):
        await system.client.run(**{"agent": "a", "input": "Hi", **request_})
    assert await system.store.bus.last(system.store.subjects.LOG, system.store.subjects.every_log) is None


async def test_the_blocking_form_finds_the_stack_of_a_folder_above(system, nats_url, namespace, tmp_path, monkeypatch):
    await system.start(Agent("a", tools=[refund]), script=in_turn(calls(("refund", {})), "Done."))
    (tmp_path / ".threadline").mkdir()
    (tmp_path / ".threadline/stack.json").write_text(json.dumps({"nats_url": nats_url, "namespace": namespace}))
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")

    def use():
        with threadline.connect() as client:
            run = list(client.stream("a", "Refund"))[-1]
            next(client.events(run.thread, follow=True))
            return client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)

    assert (await asyncio.to_thread(use)).output == "Done."
    assert not any(thread.name == "threadline" for thread in threading.enumerate())


def test_a_blocking_client_that_is_closed_says_so(nats_url, namespace):
    with threadline.connect(nats_url, namespace=namespace) as client:
        updates = client.stream("a", "Hi")
        client.close()
    for use in (client.agents, lambda: next(updates)):
        with pytest.raises(SetupError, match="closed"):
            use()


def test_with_no_stack_the_error_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match="threadline dev"), threadline.connect():
        pass


async def test_a_refused_password_is_not_repeated_in_the_error(nats_url):
    with pytest.raises(UnavailableError) as caught:
        async with threadline.connect(f"nats://me:hunter2@{nats_url.rpartition('@')[2]}"):
            pass
    assert "hunter2" not in str(caught.value) and "Authorization" in str(caught.value)
