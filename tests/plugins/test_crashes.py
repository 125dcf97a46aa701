"""Hooks and state when the agent worker is killed, on real processes."""

import asyncio
import shutil
import uuid
from pathlib import Path

import pytest

import threadline
from tests.plugins.puppet import plan, puppet
from tests.support.provider import ScriptedProvider
from tests.support.waiting import until
from threadline_cli.stack.supervisor import LocalStack

WORK = plan(("work", {}))
EVERYTHING = [
    *("run_start 0", "turn_start 1", "before_model 1", "after_model 1", "before_tool 1", "work", "after_tool 1"),
    *("turn_end 1", "turn_start 2", "before_model 2", "after_model 2", "turn_end 2", "run_end 2"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(Path(__file__).parent / "app", tmp_path_factory.mktemp("plugins") / "app")


@pytest.fixture(scope="module")
def stack(folder, nats_url, postgres_url):
    with ScriptedProvider(puppet) as provider:
        env = {
            "PROVIDER": provider.base_url,
            "THREADLINE_NATS_URL": nats_url,
            "THREADLINE_DATABASE_URL": postgres_url,
            "THREADLINE_NAMESPACE": f"plugins_{uuid.uuid4().hex[:8]}",
            "THREADLINE_LEASE_SECONDS": "1",
        }
        with LocalStack(folder, env=env) as stack:
            yield stack


@pytest.fixture
async def client(stack):
    await asyncio.to_thread(stack.wait_ready)
    async with threadline.connect(stack.nats_url, namespace=stack.namespace) as client:
        yield client


def ledger(folder, thread):
    file = folder / f"{thread}.ledger"
    return file.read_text().splitlines() if file.exists() else []


async def test_a_hook_that_kills_its_worker_gets_its_run_parked(folder, stack, client):
    await client.run("clerk", WORK, thread="poison", id="r", metadata={"kill": "after_tool 1"}, wait=0)
    (item,) = (await client.get("poison", "r", wait=None)).waiting
    assert item.kind == "parked"
    stack.start_service("agent")  # The stack would otherwise give up on a service that dies this often.
    assert (await client.run("clerk", WORK)).output == "Worked."

    (folder / "poison.open").touch()
    assert (await client.answer("poison", item.id, wait=None, resolve="retry")).output == "Worked."
    assert (await client.state("poison"), ledger(folder, "poison").count("work")) == ({"seen": EVERYTHING}, 1)


async def test_sigkill_repeats_only_the_hook_in_hand_and_no_change_to_the_state(folder, stack, client):
    holds = {f"t{at}": hold for at, hold in enumerate(EVERYTHING)}
    for thread, hold in holds.items():
        await client.run("clerk", WORK, thread=thread, id="r", metadata={"hold": hold}, wait=0)
    await until(lambda: all(hold in ledger(folder, thread) for thread, hold in holds.items()))
    stack.kill("agent")
    for thread in holds:
        (folder / f"{thread}.open").touch()
    for thread, hold in holds.items():
        assert (await client.get(thread, "r", wait=None)).output == "Worked."
        assert await client.state(thread) == {"seen": EVERYTHING}
        lines = ledger(folder, thread)
        if hold != "work":
            lines.remove(hold)
        assert lines == EVERYTHING
