import asyncio
from datetime import date

import pytest

from threadline.errors import SetupError
from threadline.tools import tool


def within_limit(amount, ctx):
    if amount > ctx.metadata["limit"]:
        raise ValueError(f"{ctx.user} may refund at most {ctx.metadata['limit']}.")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(amount: int, day: date = date(2026, 1, 2)) -> str:
        paid.append(amount)
        return "Paid."

    return refund


async def test_a_validator_runs_after_the_schema_and_its_complaint_stops_the_call(offer, owner, refund, paid):
    await offer(tool(refund, validate=within_limit))
    caller = {"user": "ann", "metadata": {"limit": 10}}

    refused = await owner.call("refund", {"amount": "11"}, **caller)
    assert refused.code == "invalid_arguments"
    assert refused.message.startswith("The tool did not run.") and refused.message.endswith(
        "ann may refund at most 10."
    )
    assert "valid integer" in (await owner.call("refund", {"amount": "much"}, **caller)).message
    assert (await owner.call("refund", {"amount": 10}, **caller)).text == "Paid."
    assert paid == [10]


@pytest.mark.parametrize(
    ("validate", "code"),
    [
        (lambda day: day.year < 2026, "invalid_arguments"),
        (lambda amount: {}[amount], "tool_error"),
        (lambda: "Too much.", "tool_error"),
        (lambda: asyncio.sleep(0), "tool_error"),
    ],
)
async def test_only_consent_lets_the_tool_run(offer, owner, refund, paid, validate, code):
    await offer(tool(refund, validate=validate))
    assert ((await owner.call("refund", {"amount": 1})).code, paid) == (code, [])


async def test_a_validator_does_not_stand_in_the_way_of_reconcile(offer, owner, refund):
    await offer(tool(refund, validate=lambda: False, reconcile=lambda amount: f"Paid {amount}."))
    assert (await owner.reconcile("refund", {"amount": 1}, of="earlier")).text == "Paid 1."


async def waits(amount):
    await asyncio.sleep(amount)


@pytest.mark.parametrize(
    ("validate", "message"),
    [(True, "must be a function"), (lambda amuont: None, "validate takes 'amuont'"), (waits, "plain function")],
)
def test_a_validator_that_cannot_work_is_refused_where_it_is_declared(refund, validate, message):
    with pytest.raises(SetupError, match=message):
        tool(refund, validate=validate)
