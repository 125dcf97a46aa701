from contextlib import ExitStack

import pytest

from tests.memory.conftest import bare, services  # noqa: F401 (fixtures)
from tests.support.provider import calls
from tests.support.system import System
from tests.workflows.test_trees import by_instruction, ledger_tools
from threadline import Agent
from threadline.bus.nats import NatsBus
from threadline.client import Client
from threadline.store import Store


@pytest.fixture
async def team(system):
    """The thread `t`, whose child waits for approval of a refund. Gives a count of the side effects."""
    done, send_email, refund = ledger_tools()
    billing = Agent("billing", "billing", tools=[refund], description="Refunds.")
    boss = Agent("boss", "boss", tools=[send_email], agents=[billing])
    script = by_instruction(
        boss=calls(("send_email", {}), ("billing", {"input": "17"})), billing=calls(("refund", {"amount": 5}))
    )
    await system.start(boss, billing, script=script)
    system.script = script
    assert (await system.client.run("boss", "Go", thread="t", id="r")).status == "waiting"
    return done


@pytest.fixture
async def elsewhere(nats_url, namespace, tmp_path):
    """A second system, with a log of its own. It has a store and a client before it is started."""
    buses = []

    async def open_store():
        buses.append(await NatsBus.connect(nats_url))
        store = Store(buses[-1], f"{namespace}b")
        await store.declare()
        return store

    (folder := tmp_path / "elsewhere").mkdir()
    with ExitStack() as exits:
        other = System(open_store, folder, exits)
        other.store = await open_store()
        other.client = Client(other.store)
        yield other
        await other.close()
    for bus in buses:
        await bus.close()
