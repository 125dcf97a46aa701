"""Read by mypy, never run. It must report the lines that are marked, and no others."""

from collections.abc import Sequence
from typing import Any, assert_type

from pydantic import BaseModel

from threadline import Agent, Flow, Workflow, WorkflowContext, function, workflow
from threadline.composition import cond, counted, logged, pipeline


class Order(BaseModel):
    id: int


class Refund(BaseModel):
    amount: float


reader = Agent("reader", input=str, output=Order)
writer = Agent("writer")


@workflow
async def pay(ctx: WorkflowContext, order: Order) -> Refund:
    return Refund(amount=order.id)


def amount(refund: Refund) -> float:
    return refund.amount


async def look_up(order: Order) -> bool:
    return True


def is_big(order: Order) -> bool:
    return order.id > 5


assert_type(reader >> pay >> amount, Flow[str, float])
assert_type(reader.then(look_up), Flow[str, bool])
assert_type(reader >> writer, Flow[str, str])
assert_type(reader >> "elsewhere", Flow[str, Any])
assert_type(pipeline(reader, pay, function(amount)), Flow[str, float])
assert_type(pipeline(reader, "elsewhere", amount), Flow[Any, Any])
assert_type(reader.map(lambda order: order.id), Flow[str, int])
assert_type(pay.zip(look_up), Flow[Order, tuple[Refund, bool]])
assert_type(pay.zip_with(pay, lambda a, b: a.amount + b.amount), Flow[Order, float])
assert_type(pay.or_else(function(is_big)), Flow[Order, Refund | bool])
assert_type(pay.catch(lambda error: error.code), Flow[Order, Refund | str])
assert_type(cond(is_big, pay, function(look_up)), Flow[Order, Refund | bool])
assert_type(pay.each(), Flow[Sequence[Order], list[Refund]])
assert_type(pay.scheduled(counted(1)).timed(), Flow[Order, tuple[list[Refund], float]])
assert_type(pay.timeout(1).circuit_breaker("b").retry().use(logged()).named("n"), Workflow[Order, Refund])

writer.then(pay)  # wrong
print(pay >> reader)  # wrong
print(reader >> amount)  # wrong
print(reader >> pay.retry().timeout(1) >> look_up)  # wrong
print(reader.catch(lambda error: None) >> pay)  # wrong
print(reader.timed() >> pay)  # wrong
reader.map(amount)  # wrong
reader.map(lambda order: order.amount)  # wrong
reader.zip(pay)  # wrong
reader.or_else(pay)  # wrong
pay.zip_with(pay, lambda a, b: a.id)  # wrong
reader.then(cond(is_big, pay, reader))  # wrong
pipeline(reader, reader)  # wrong
pipeline(reader, pay, pay)  # wrong
pay.retry("often")  # wrong


async def caller(ctx: WorkflowContext) -> None:
    assert_type(await ctx.call(reader >> pay, "text"), Refund)
    await ctx.call(reader >> pay, 17)  # wrong
