from collections import Counter

import pytest
import structlog
from prometheus_client import CollectorRegistry
from pydantic import BaseModel
from structlog.testing import capture_logs

from tests.workflows.test_workflows import echo, restart
from threadline import Agent, App, function, workflow
from threadline.composition import cond, logged, metered, middleware, observed, pipeline, spaced
from threadline.errors import SetupError


class Order(BaseModel):
    id: int


class Note(BaseModel):
    note: str = ""


@function
def load(id: int) -> Order:
    return Order(id=id)


@function
def number(order: Order) -> int:
    return order.id


def describe(order: Order) -> str:
    return f"order {order.id}"


async def test_values_keep_their_types_across_functions_agents_and_names(system):
    shout, polls = Agent("shout"), Counter()

    def read(note: Note) -> str:
        return note.note

    def is_seventh(order: Order) -> bool:
        return order.id == 7

    def poll(key: str) -> int:
        polls[key] += 1
        return polls[key]

    cases = [
        (load >> describe >> shout >> "shout" >> str.split, 7, ["ORDER", "7"]),
        (pipeline("loader").map(describe), 7, "order 7"),
        (load.zip(lambda id: -id).map(lambda pair: pair[0].id + pair[1]), 7, 0),
        (load.zip_with(load, lambda a, b: a.id * b.id), 7, 49),
        (number.zip(read), {"id": 1, "note": "kept"}, [1, "kept"]),
        (
            cond(lambda order: order.id > 5, number, describe).each(concurrency=1),
            [{"id": 7}, {"id": 1}],
            [7, "order 1"],
        ),
        (function(poll).scheduled(spaced(0.01), until=lambda count: count == 3), "a", [1, 2, 3]),
        (pipeline("loader").scheduled(spaced(0.01), until=is_seventh), 7, [{"id": 7}]),
        (function(poll).scheduled(spaced(0.01, times=1)), "b", [1, 2]),
        (function(lambda items: items.pop()).zip(len), [1, 2], [2, 2]),
    ]
    agents = [flow.named(f"case {index}") for index, (flow, _, _) in enumerate(cases)]
    await system.start(*App(*agents, load.named("loader")).agents.values(), script=echo)
    for agent, (_, input, output) in zip(agents, cases, strict=True):
        run = await system.client.run(agent.name, input)
        assert (run.error, run.output) == (None, output), agent.name


def test_a_named_composition_has_real_schemas_and_flat_parts():
    form = Agent("form", output={"type": "integer"})
    flow = (load >> number) >> (load >> number.zip(form).retry().timed().map(len).catch(str))
    named = (load >> number.zip(form).timeout(30).or_else(describe)).named("both")
    assert [part.label for part in flow.parts] == ["load", "number", "load", "catch"]
    assert named.takes.schema == {"type": "integer"}
    pair, text = named.gives.schema["anyOf"]
    assert (pair["prefixItems"], text) == ([{"type": "integer"}] * 2, {"type": "string"})


async def wait(value):
    return value


def is_big(id: int) -> bool:
    return id > 5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: load.zip(number), "both are given the same input"),
        (lambda: load.or_else(number), "both are given the same input"),
        (lambda: number.map(describe), "gives int and the function of map takes Order"),
        (lambda: load.retry().timeout(1) >> load, "gives Order and load takes int"),
        (lambda: load.timed() >> number, "it is a list"),
        (lambda: cond(is_big, load, number), "number takes Order"),
        (lambda: load.map(wait), "does no I/O"),
        (lambda: load >> (lambda a, b: a), "must take one argument"),
        (lambda: load >> 5, "can be composed"),
        (lambda: load.catch(str, ValueError), "threadline.failures"),
        (lambda: load.use(logged), "must take 3 arguments"),
        (pipeline, "at least one"),
    ],
)
def test_a_mistake_is_refused_as_it_is_composed(make, words):
    with pytest.raises(SetupError, match=words):
        make()


async def test_middleware_logs_and_counts_each_call_once_however_often_it_is_replayed(system, monkeypatch):
    registry = CollectorRegistry()

    def tag(mark):
        async def wrap(ctx, input, next):
            return f"{await next(input + mark)}{mark}"

        return wrap

    @function
    def check(text: str) -> str:
        assert not text.startswith("bad")
        return f"{text}|"

    watched = check.use(logged(), metered(registry=registry), observed(lambda seen: 1 // 0), tag("a"), tag("b"))

    @workflow
    async def desk(ctx):
        said = await ctx.call(watched.catch(lambda error: "caught").timed().each(), ["good", "bad"])
        await ctx.ask(f"Is {said} right?")
        return [text for text, seconds in said if seconds > 0]

    with capture_logs() as entries:
        monkeypatch.setattr(middleware, "log", structlog.get_logger())
        await system.start(desk, services=["agent"], lease=0.5)
        run = await system.client.run("desk", None, thread="t")
        await restart(system)
        run = await system.client.answer("t", run.waiting[0].id, text="Yes", wait=None)
    assert run.output == ["goodab|ba", "caught"]
    assert sorted(each["event"] for each in entries if each.get("part") == "check") == [
        "a call completed",
        "a call failed",
    ]
    for outcome in ("completed", "processing"):
        labels = {"agent": "desk", "part": "check", "outcome": outcome}
        assert registry.get_sample_value("threadline_part_duration_seconds_count", labels) == 1
