import pytest

from tests.support.provider import calls
from tests.workflows.test_trees import by_instruction, ledger_tools
from threadline import Agent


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
    assert (await system.client.run("boss", "Go", thread="t", id="r")).status == "waiting"
    return done
