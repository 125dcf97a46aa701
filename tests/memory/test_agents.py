"""An agent with memory, on real processes."""

import asyncio
import json
import shutil
import uuid
from pathlib import Path

import psycopg
import pytest

import threadline
from tests.cli.command import threadline as command
from tests.support.provider import ScriptedProvider, calls
from tests.support.waiting import until
from threadline.core.events import StepCompleted
from threadline.core.steps import Fetched
from threadline.store.reading import scan
from threadline.store.subjects import JournalName
from threadline_cli.stack.supervisor import LocalStack


async def script(request):
    """An input that is a list is the tool call to make. Anything else is answered with the system prompt."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    return calls(tuple(json.loads(last["content"]))) if last["content"][0] == "[" else request["messages"][0]["content"]


def use(tool, **arguments):
    return json.dumps([tool, arguments])


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """With a Postgres of its own, to stop."""
    folder = shutil.copytree(Path(__file__).parent / "app", tmp_path_factory.mktemp("memory") / "app")
    with ScriptedProvider(script) as provider, LocalStack(folder, env={"PROVIDER": provider.base_url}) as stack:
        yield stack


@pytest.fixture
async def client(stack):
    await asyncio.to_thread(stack.wait_ready)
    async with threadline.connect(stack.nats_url) as client:
        yield client


@pytest.fixture
def user():
    return uuid.uuid4().hex


async def test_what_a_user_says_in_one_thread_is_recalled_in_the_next_and_for_nobody_else(stack, client, user):
    assert (await client.run("shop", use("remember", key="diet", value="No peanuts."), user=user)).output == "Saved."
    run = await client.run("shop", "Which snack?", user=user)
    assert "No peanuts." in run.output
    results = [each.event.result async for each in client.events(run.thread) if isinstance(each.event, StepCompleted)]
    assert ["No peanuts." in result.value for result in results if isinstance(result, Fetched)] == [True]

    async with threadline.connect(stack.nats_url, tenant="other") as foreign:
        for asker, who in ((client, "bob"), (client, None), (foreign, user)):
            for input in (
                "Which diet?",
                use("search_memory", query="diet"),
                use("recall", key="diet", user=user),
                use("search_conversations", query="peanuts"),
            ):
                run = await asker.run("shop", input, user=who)
                assert (run.status, "No peanuts." in run.output) == ("completed", False)
    assert "no user" in (await client.run("shop", use("recall", key="diet"))).output
    assert "No peanuts." in (await client.run("shop", use("search_conversations", query="peanuts"), user=user)).output


async def test_an_agent_from_yaml_recalls_its_own_scope(client):
    await client.memory(agent="guide").remember("hours", "Open until nine.")
    assert "Open until nine." in (await client.run("guide", "When do you close?")).output


async def test_tools_and_hooks_use_memory_through_their_context(client, user):
    assert (await client.run("shop", use("note_size", size="M"), user=user, thread=user)).output == "Noted."
    assert (await client.run("shop", use("read_size"), user=user)).output == "M"
    assert (await client.memory(thread=user).recall("asked")).value == "M"
    assert "user" in (await client.run("shop", use("read_size"))).output

    await client.run("diary", "Dear diary.", thread=f"{user}-diary")
    assert (await client.memory(thread=f"{user}-diary").recall("began")).value is True


async def test_a_search_of_conversations_does_not_show_what_a_hook_took_out_of_an_input(client, user):
    await client.run("diary", "My card is 4111.", user=user)
    assert [run.input for run in await client.memory(user=user).search_conversations("card")] == ["My card is [card]."]
    assert await client.memory(user=user).search_conversations("4111") == []


async def test_a_service_killed_between_a_write_and_its_answer_does_not_write_again(stack, client, user):
    subjects = client.store.subjects
    journal = subjects.journal(JournalName("default", "memory-user", user))
    await client.memory(user=user).remember("first", 1)

    async def commits():
        return len([each async for each in scan(client.store.bus, subjects.LOG, journal, 0)])

    async def is_written():
        return await commits() == 2

    with psycopg.connect(stack.database_url) as holder:
        holder.execute("select from memory_scopes where owner = %s for update", [user])  # Stops it after its commit.
        running = asyncio.create_task(client.run("shop", use("remember", key="pet", value="A dog."), user=user))
        await until(is_written)
        stack.kill("memory")

    assert (await running).output == "Saved."
    assert ((await client.memory(user=user).recall("pet")).value, await commits()) == ("A dog.", 2)


async def test_recall_waits_for_postgres_and_for_dropped_tables_while_other_runs_go_on(stack, client, user):
    await client.memory(user=user).remember("pet", "A dog.")
    stack.stop_service("projector")
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        database.execute("drop schema threadline cascade")
    stack.stop_service("postgres")

    async def is_resting():
        return not next(box.online for box in await client.tools() if box.name == "memory/user")

    early = await client.run("shop", "Any pets?", user=user, wait=0)
    await until(is_resting)
    late = await client.run("shop", "Any pets?", user=user, wait=0)

    async def waiting_for():
        return (await client.get(late.thread, late.id)).waiting_for

    assert "memory/user" in str(await until(waiting_for))
    assert (await client.run("plain", "Hi")).status == "completed"
    stack.start_service("postgres")
    stack.start_service("projector")
    for run in (early, late):
        assert "A dog." in (await client.get(run.thread, run.id, wait=60)).output


def test_the_command_line_writes_reads_searches_and_forgets(stack, user):
    def memory(*arguments):
        return command(stack.directory, "memory", *arguments, "--user", user)

    stack.wait_ready()
    assert memory("remember", "size", '{"shirt": "M\\u001b"}', "--json-value", "--short-term").returncode == 0
    assert json.loads(memory("recall", "size").stdout) == {"shirt": "M\x1b"}
    assert json.loads(memory("list", "--pattern", "{}", "--json").stdout)["expires_at"]
    found = memory("search", "shirts")
    assert (found.stdout.split("\t")[0], "\x1b" in found.stdout, "Only words" in found.stderr) == ("size", False, True)
    assert [memory("forget", "size").returncode, memory("recall", "size").returncode] == [0, 1]
    assert memory("list", "--agent", "too").returncode == 2
