import asyncio
import functools
import json
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from threadline.core.steps import NOT_DONE, ToolList
from threadline.core.values import digest
from threadline.tools import NotDone, ToolContext, tool


class Order(BaseModel, strict=True):
    placed: date
    total: Decimal


@dataclass
class Line:
    name: str


ORDER = Order(placed=date(2026, 1, 2), total=Decimal("9.90"))


def both_ways(function):
    """The function as the tools `sync` and `async`."""

    @functools.wraps(function)
    async def on_the_loop(**arguments):
        return function(**arguments)

    return tool(function, name="sync"), tool(on_the_loop, name="async")


async def test_a_list_is_sent_only_to_a_thread_that_lacks_it(offer, owner):
    @tool
    def place(order: Order, weight: float = 1.0): ...

    await offer(place)
    listed = await owner.list()
    assert listed == ToolList((place.spec,))
    assert await owner.list(known=digest(listed.tools)) == ToolList(None)


async def test_an_agent_with_no_tools_has_an_empty_list(offer, owner):
    await offer()
    assert await owner.list() == ToolList(())


async def test_arguments_arrive_as_their_declared_types_and_bad_ones_run_nothing(offer, owner):
    seen = []

    def place(order: Order, weight: float = 1):
        seen.append((order, weight))

    await offer(place)
    order = {"placed": "2026-01-02", "total": "9.90"}
    for arguments, culprit in [
        ({}, "order: Field required"),
        ({"order": {**order, "placed": "soon"}}, "order.placed"),
        ({"order": order, "weight": "NaN"}, "weight"),
        ({"order": order, "colour": "red"}, "colour"),
        ({"order": order, "p1": 2}, "p1"),
    ]:
        refusal = await owner.call("place", arguments)
        assert refusal.code == "invalid_arguments" and culprit in refusal.message
    await owner.call("place", {"order": order, "weight": "2.5"})
    assert seen == [(ORDER, 2.5)]


async def test_an_unknown_tool_is_refused_with_the_known_ones(offer, owner):
    await offer(tool(lambda: 1, name="refund"))
    refusal = await owner.call("refnud")
    assert refusal.code == "unknown_tool" and "refund" in refusal.message


async def test_the_context_names_the_call_and_keeps_its_key_across_attempts(offer, owner):
    seen = []

    async def look(ctx: ToolContext):
        seen.append(ctx)

    await offer(look)
    for step, attempt in [("1.1", 1), ("1.1", 2), ("1.2", 1)]:
        await owner.call("look", step=step, attempt=attempt, user="ann", metadata={"plan": "pro"})
    first, again, other = seen
    assert again == ToolContext(
        first.idempotency_key, "acme", "t1", "r1", "1.1", 2, "shop", "ann", {"plan": "pro"}, state={}
    )
    assert other.idempotency_key != first.idempotency_key


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('say "héllo"', 'say "héllo"'),
        (None, "null"),
        ([ORDER, Line("é")], '[{"placed":"2026-01-02","total":"9.90"},{"name":"é"}]'),
        ([float("nan")], '["NaN"]'),
        ("a\0b\ud800", "a\0b\ufffd"),
        ({"a\0b": "a\0b"}, r'{"a\u0000b":"a\u0000b"}'),
        ({"\udc80": [Line("\ud800"), date(2026, 1, 2)]}, '{"\ufffd":[{"name":"\ufffd"},"2026-01-02"]}'),
    ],
    ids=ascii,
)
async def test_a_string_is_given_as_it_is_and_anything_else_as_json(offer, owner, value, text):
    await offer(*both_ways(lambda: value))
    assert [(await owner.call(name)).text for name in ("sync", "async")] == [text, text]


async def test_a_result_that_cannot_be_sent_says_that_the_tool_ran(offer, owner):
    await offer(tool(lambda: object(), name="opaque"), tool(lambda size: "x" * size, name="sized"))
    opaque, huge = await owner.call("opaque"), await owner.call("sized", {"size": 9_000_000})
    assert (opaque.code, huge.code) == ("invalid_result", "too_large")
    assert " ran, but" in opaque.message and " ran, but" in huge.message
    assert len((await owner.call("sized", {"size": 5_000_000})).text) == 5_000_000


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ValueError("no order \ud800"), "ValueError: no order \ufffd"),
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "CancelledError"),
        (TimeoutError("the bank"), "TimeoutError: the bank"),
        (NotDone(), "NotDone"),
        (ExceptionGroup("tasks", [KeyError("a")]), "KeyError: 'a'"),
    ],
    ids=lambda each: type(each).__name__,
)
async def test_whatever_a_tool_raises_is_a_failure_for_the_model(offer, owner, error, message):
    def fail():
        raise error

    await offer(*both_ways(fail))
    for name in ("sync", "async"):
        failure = await owner.call(name)
        assert (failure.code, failure.message) == ("tool_error", message)


async def test_an_error_is_bounded_and_hides_the_environments_secrets(offer, owner, monkeypatch):
    monkeypatch.setenv("BANK_API_KEY", "sk-0123456789")
    await offer(tool(lambda: sys.exit("bad key sk-0123456789" + "!" * 100_000), name="pay"))
    failure = await owner.call("pay")
    assert "bad key [hidden]" in failure.message and len(failure.message) < 10_000


async def test_an_async_function_under_a_sync_decorator_is_awaited(offer, owner):
    async def double(number: int):
        return number * 2

    await offer(functools.wraps(double)(lambda **arguments: double(**arguments)))
    assert (await owner.call("double", {"number": 4})).text == "8"


async def test_reconcile_gives_the_result_or_says_not_done_or_cannot_tell(offer, owner):
    ledger = {}

    def look_up(order, ctx):
        if order == "broken":
            raise ConnectionError
        if order == "pending":
            return None
        if ctx.idempotency_key not in ledger:
            raise NotDone
        return ledger[ctx.idempotency_key]

    @tool(reconcile=look_up)
    def refund(order: str, amount: int, context: ToolContext):
        ledger[context.idempotency_key] = {"paid": amount}

    await offer(refund)
    await owner.call("refund", {"order": "A", "amount": 5}, step="1.1")
    done, not_done, pending, broken = [
        await owner.reconcile("refund", {"order": order, "amount": 5}, of=step)
        for order, step in [("A", "1.1"), ("B", "1.2"), ("pending", "1.3"), ("broken", "1.4")]
    ]
    assert json.loads(done.text) == {"paid": 5}
    assert (not_done.code, pending.code, broken.code) == (NOT_DONE, "cannot_tell", "tool_error")
