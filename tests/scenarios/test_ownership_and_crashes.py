"""Faults that other agent systems are known for, against real processes: two agent workers and two gateways."""

import asyncio
import json
import os
import shutil
import signal
import uuid
from pathlib import Path

import httpx
import psycopg
import pytest

import threadline
from tests.support.provider import ScriptedProvider, calls
from tests.support.waiting import until
from threadline.core.events import type_of
from threadline.core.thread import Address
from threadline_cli.stack.supervisor import LocalStack

LEASE = 2


async def script(request):
    """An input that is a list is the tool call to make. Anything else is answered with how much has been said."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"The tool gave {len(last['content'])} characters."
    if last["content"].startswith("["):
        return calls(tuple(json.loads(last["content"])))
    return f"Message {len(request['messages'])}."


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider(script) as provider:
        yield provider


@pytest.fixture(scope="module")
def stack(provider, nats_url, postgres_url, tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parent / "app", tmp_path_factory.mktemp("scenarios") / "app")
    (folder / "threadline.yaml").write_text(f"generic: {{base_url: '{provider.base_url}'}}")
    (folder / "ledger").touch()
    env = {
        "SCENARIO_FOLDER": str(folder),
        "THREADLINE_NATS_URL": nats_url,
        "THREADLINE_DATABASE_URL": postgres_url,
        "THREADLINE_NAMESPACE": "scenarios",
        "THREADLINE_LEASE_SECONDS": str(LEASE),
        "THREADLINE_SLOTS": "4",
    }
    with LocalStack(folder, replicas={"agent": 2, "gateway": 2}, env=env) as stack:
        yield stack


@pytest.fixture
async def client(stack):
    stack.wait_ready()
    async with threadline.connect(stack.nats_url, namespace=stack.namespace) as client:
        yield client


@pytest.fixture
async def http():
    async with httpx.AsyncClient(timeout=60, trust_env=False) as http:
        yield http


@pytest.fixture
def thread():
    return uuid.uuid4().hex


def ledger(stack, thread):
    rows = map(json.loads, (stack.directory / "ledger").read_text().splitlines())
    return [row["key"] for row in rows if row["thread"] == thread]


async def commits(client, thread):
    return [commit async for commit, _ in client.store.log.read(Address("default", thread))]


async def start_refund(stack, client, thread, tool="refund"):
    """Returns once the tool has written its row and waits at its gate."""
    run = await client.run("support", [tool, {"gate": thread}], thread=thread, wait=0)
    await until(lambda: ledger(stack, thread))
    return run


async def test_a_tool_that_sleeps_past_the_lease_runs_once(stack, client, thread):
    run = await client.run("support", ["refund", {"seconds": LEASE * 1.5}], thread=thread)
    assert (run.status, len(ledger(stack, thread))) == ("completed", 1)
    assert not any(commit.claims for commit in await commits(client, thread))


async def test_killing_every_agent_worker_during_a_tool_loses_nothing(stack, client, provider, thread):
    before = len(provider.requests)
    run = await start_refund(stack, client, thread)
    stack.kill("agent", 0)
    stack.kill("agent", 1)
    (stack.directory / thread).touch()
    assert (await client.get(thread, run.id, wait=None)).output == "The tool gave 8 characters."
    assert (len(ledger(stack, thread)), len(provider.requests) - before) == (1, 2)


async def test_killing_the_tool_service_leaves_an_unknown_outcome_unless_the_tool_is_idempotent(stack, client, thread):
    keyed = f"{thread}-keyed"
    runs = [await start_refund(stack, client, thread), await start_refund(stack, client, keyed, "keyed_refund")]
    stack.kill("tools")
    for gate in (thread, keyed):
        (stack.directory / gate).touch()
    doubted, retried = [await client.get(run.thread, run.id, wait=None) for run in runs]
    assert ([item.kind for item in doubted.waiting], len(ledger(stack, thread))) == (["unknown_outcome"], 1)
    first_key, second_key = ledger(stack, keyed)
    assert (retried.status, first_key) == ("completed", second_key)


async def test_ten_jobs_just_under_the_lease_each_run_once_on_two_workers(stack, client, thread):
    threads = [f"{thread}-{number}" for number in range(10)]
    await asyncio.gather(*(client.run("support", ["refund", {"seconds": 1.8}], thread=each) for each in threads))
    assert [len(ledger(stack, each)) for each in threads] == [1] * 10
    assert {commit.claims for each in threads for commit in await commits(client, each)} == {0}


async def test_a_paused_worker_that_wakes_after_its_run_has_ended_writes_nothing(stack, client, thread):
    stack.stop_service("agent", 1)
    run = await start_refund(stack, client, thread)
    (paused,) = stack.pids("agent")
    os.kill(paused, signal.SIGSTOP)
    try:
        (stack.directory / thread).touch()  # The result is sent to the paused worker, which will try to commit it.
        stack.start_service("agent", 1)
        assert (await client.get(thread, run.id, wait=None)).status == "completed"
        written = await commits(client, thread)
    finally:
        os.kill(paused, signal.SIGCONT)
    stack.stop_service("agent", 1)
    assert (await client.run("support", "Still there?", thread=thread)).output == "Message 5."
    stack.start_service("agent", 1)

    after = await commits(client, thread)
    assert after[: len(written)] == written
    assert not any(event.run == run.id for commit in after[len(written) :] for event in commit.events)
    results = [event for commit in after for event in commit.events if type_of(event) == "step.completed"]
    assert [event.step for event in results if event.run == run.id] == ["1", "1.1", "2"]
    assert len(ledger(stack, thread)) == 1


async def test_two_messages_through_two_gateways_at_once_are_both_kept_in_one_order(stack, client, http, thread):
    body = {"agent": "support", "thread": thread, "wait": 30}
    posts = (http.post(f"{url}/v1/runs", json={**body, "input": url}) for url in stack.gateway_urls)
    assert sorted(reply.json()["output"] for reply in await asyncio.gather(*posts)) == ["Message 1.", "Message 3."]


async def test_the_same_key_twice_while_the_first_runs_is_one_run(stack, client, http, thread):
    body = {"agent": "support", "input": ["refund", {"gate": thread}], "id": thread}
    first = (await http.post(f"{stack.gateway_urls[0]}/v1/runs", json=body)).json()
    await until(lambda: ledger(stack, first["thread"]))
    second = (await http.post(f"{stack.gateway_urls[1]}/v1/runs", json=body)).json()
    assert (second["id"], second["thread"], second["status"]) == (thread, first["thread"], "running")
    (stack.directory / thread).touch()
    assert (await client.get(first["thread"], thread, wait=None)).status == "completed"
    assert len(ledger(stack, first["thread"])) == 1


def query(stack, sql, *values):
    with psycopg.connect(stack.database_url, options=f"-c search_path={stack.namespace}") as database:
        return database.execute(sql, values).fetchall()


async def projected(stack, run):
    sql = "select 1 from runs where thread = %s and run = %s and status = 'completed'"
    await until(lambda: query(stack, sql, run.thread, run.id))


async def stored_bytes(stack, client):
    """Every stream, and the rows of every table."""
    total = 0
    for stream in client.store.subjects.streams:
        info = await client.store.bus.request(f"$JS.API.STREAM.INFO.{stream.name}", b"", 10)
        total += json.loads(info)["state"]["bytes"]
    for (table,) in query(stack, "select tablename from pg_tables where schemaname = %s", stack.namespace):
        total += query(stack, f"select coalesce(sum(pg_column_size(t.*)), 0) from {table} t")[0][0]
    return total


async def test_twice_the_turns_take_twice_the_bytes(stack, client, thread):
    sizes = [await stored_bytes(stack, client)]
    for _ in range(2):
        for _ in range(100):
            run = await client.run("support", os.urandom(512).hex(), thread=thread)
        await projected(stack, run)
        sizes.append(await stored_bytes(stack, client))
    assert 1.8 < (sizes[2] - sizes[0]) / (sizes[1] - sizes[0]) < 2.2


@pytest.mark.parametrize("value", ["a\0b", {"a\0b": "a\0b"}], ids=["in a value", "in a key"])
async def test_a_nul_stops_neither_the_run_nor_the_projector(stack, client, provider, thread, value):
    run = await client.run("support", ["give", {"value": value}], thread=thread)
    result = provider.requests[-1]["messages"][-1]["content"]
    assert (result if isinstance(value, str) else json.loads(result)) == value
    await projected(stack, run)
    assert query(stack, "select text from messages where thread = %s and role = 'tool'", thread)[0][0].count("a") >= 1


async def test_a_result_of_five_megabytes_is_stored_by_reference_and_the_tool_runs_once(stack, client, thread):
    run = await client.run("support", ["give", {"value": "x", "times": 5_000_000}], thread=thread)
    assert (run.output, len(ledger(stack, thread))) == ("The tool gave 5000000 characters.", 1)
    await projected(stack, run)
    assert query(stack, "select length(text) from messages where thread = %s and role = 'tool'", thread) == [
        (5_000_000,)
    ]


async def test_a_message_over_the_servers_limit_is_accepted_and_its_thread_keeps_working(stack, client, http, thread):
    for number, text in ((1, "x" * 1_500_000), (3, "And again.")):
        body = {"agent": "support", "thread": thread, "input": text, "wait": 30}
        assert (await http.post(f"{stack.gateway_url}/v1/runs", json=body)).json()["output"] == f"Message {number}."
