import random
import threading
from itertools import pairwise

import pytest
from pydantic import BaseModel

from tests.cli.command import Terminal
from tests.patterns.scripts import agent, asked, start
from tests.support.provider import Error, Reply
from tests.support.waiting import until
from tests.workflows.test_workflows import restart
from threadline import Flow, workflow
from threadline.errors import SetupError
from threadline.failures import ProcessingError
from threadline.patterns import Connection, When, graph

a, b, c, d = map(agent, "abcd")


class Ticket(BaseModel):
    topic: str
    amount: float = 0


class Both(BaseModel):
    sort: Ticket
    b: str


sort = agent("sort", output=Ticket)


async def test_a_node_waits_only_for_its_own_sources_and_each_status_is_live(system):
    gate = threading.Event()
    whole = graph([a, b, c, d], [("b", "c"), ("a", "d"), ("c", "d")]).named("whole")
    await start(system, whole, a=[Reply("A", delay=gate)])
    await system.client.run("whole", "x", thread="t", id="r", wait=0)

    async def shows(**statuses):
        return (await system.client.get("t", "r")).statuses == statuses

    await until(lambda: shows(a="running", b="done", c="done", d="pending"))
    gate.set()
    assert (await system.client.get("t", "r", wait=None)).output == 'd({"a":"A","c":"c(b(x))"})'


async def test_a_terminal_shows_each_nodes_status_as_it_changes(system, tmp_path, nats_url, namespace):
    gate = threading.Event()
    await start(system, graph([a, b], [("a", "b")]).named("whole"), b=[Reply("B", delay=gate)])
    with Terminal(
        tmp_path, "run", "whole", "x", THREADLINE_NATS_URL=nats_url, THREADLINE_NAMESPACE=namespace
    ) as screen:
        await screen.shows("a: done")
        await screen.shows("b: running")
        gate.set()
        assert await screen.exit_code() == 0


async def test_a_branch_that_is_not_taken_is_skipped_to_its_end_and_a_join_gets_what_came(system):
    connections = [
        Connection("sort", "a", when=When("amount", above=100)),
        Connection("sort", "b", when=lambda ticket: ticket.topic == "legal"),
        Connection("sort", "c", otherwise=True),
        ("a", "audit"),
    ]
    nodes = {"sort": sort, "a": a, "audit": d, "b": b, "c": c}
    joined = graph(nodes | {"end": d}, [*connections, ("audit", "end"), ("b", "end"), ("c", "end")])
    results = {"ends": (), "first": ["audit", "c"], "none": "audit"}
    others = [graph(nodes, connections, result=result).named(name) for name, result in results.items()]
    tickets = [{"topic": "legal", "amount": 101}, {"topic": "other"}]
    await start(system, joined.named("joined"), *others, sort=tickets, a=["A"], b=["B"], c=["C"])
    assert (await system.client.run("joined", "x")).output == 'd({"audit":"d(A)","b":"B"})'
    run = await system.client.run("joined", "x")
    assert run.output == 'd({"c":"C"})'
    assert [node for node, status in run.statuses.items() if status == "skipped"] == ["a", "audit", "b"]
    ends, first, none = [await system.client.run(name, "x") for name in results]
    assert (ends.output, first.output, none.error.code) == ({"c": "C"}, "C", "no_result")


async def test_a_node_that_fails_fails_the_graph_and_cancels_the_rest(system):
    whole = graph([a, b, c], [("a", "c")]).named("whole")
    await start(system, whole, a=[Error(400)], b=[Reply(delay=threading.Event())])
    run = await system.client.run("whole", "x")
    assert (run.status, run.statuses) == ("failed", {"a": "failed", "b": "cancelled", "c": "cancelled"})
    assert asked(system, "c") == []


@pytest.mark.parametrize(("seed", "size"), [(0, 100), (1, 12), (2, 12)])
async def test_any_graph_replays_alike_and_runs_each_node_once_after_its_sources(system, seed, size):
    chance, ran = random.Random(seed), []
    names = [f"n{number}" for number in range(size)]
    pairs = {(names[max(0, n - chance.randint(1, 3))], names[n]) for n in range(1, size) for _ in range(2)}

    def node(name):
        async def run(ctx, input):
            await ctx.sleep(chance.choice([0, 0, 0.01]))
            await ctx.step(lambda: ran.append(name))

        return Flow(name, run)

    whole = graph([*map(node, names)], sorted(pairs))

    @workflow
    async def root(ctx):
        await ctx.call(whole, None)
        return await ctx.ask("Go on?")

    await system.start(root, services=["agent"], lease=0.5)
    [item] = (await system.client.run("root", None, thread="t")).waiting
    await restart(system)
    assert (await system.client.answer("t", item.id, text="Yes", wait=None)).output == "Yes"
    assert sorted(ran) == sorted(names) and all(ran.index(source) < ran.index(target) for source, target in pairs)


@pytest.mark.parametrize(
    ("nodes", "connections", "message"),
    [
        ([sort, b], [("srot", "b")], "no node 'srot'. Did you mean 'sort'"),
        ([a, b, c], [*pairwise("abca")], "a -> b -> c -> a is a cycle"),
        ([a], [("a", "a")], "a -> a is a cycle"),
        ([a, a], [], "two nodes are called 'a'"),
        ([a, b], [("a", "b")] * 2, "twice"),
        ([a, b], [(a, b)], "name a node with a string"),
        ([a, b], ["ab"], "must be a Connection"),
        ([a, b], [Connection("a", "b", when=bool, otherwise=True)], "Keep one"),
        ([a, agent("t", input=Ticket)], [("a", "t")], "t cannot take the output of a"),
        ([sort, b], [Connection("sort", "b", when=When("topik", equals=1))], "Did you mean 'topic'"),
        ([a, b], [Connection("a", "b", when=When("topic", equals=1))], "a gives no object"),
        ([a, b, agent("t", input=str)], [("a", "t"), ("b", "t")], "keys a, b, and its input is of another type"),
        ([a, b, agent("t", input=Both)], [("a", "t"), ("b", "t")], "needs 'sort'"),
        ({"sort": a, "b": b, "t": agent("t", input=Both)}, [("sort", "t"), ("b", "t")], "the output of sort"),
    ],
)
def test_a_graph_that_could_not_work_is_refused_as_it_is_made(nodes, connections, message):
    with pytest.raises(SetupError, match=message):
        graph(nodes, connections)


async def test_a_join_with_a_type_gets_its_object(system):
    def total(both: Both) -> str:
        return f"{both.sort.amount} {both.b}"

    whole = graph([sort, b, total], [("sort", "total"), ("b", "total")]).named("whole")
    await start(system, whole, sort=[{"topic": "t", "amount": 2}])
    assert (await system.client.run("whole", "x")).output == "2.0 b(x)"


@pytest.mark.parametrize(
    ("when", "yes", "no"),
    [
        (When(equals="billing"), " Billing\n", "billing desk"),
        (When(equals=17), "17", 17.5),
        (When("a.b", equals=True), {"a": {"b": True}}, {"a": None}),
        (When("a", not_equals=None), {"a": 0}, {}),
        (When("topic", one_of=["a", "b"]), Ticket(topic="B"), Ticket(topic="ab")),
        (When(contains="urgent"), "It is URGENT.", ["not urgent"]),
        (When(at_least=1, below=2), "1", 2),
        (When(above=1, at_most=2), 2, 1),
    ],
    ids=str,
)
def test_a_condition_holds_as_it_reads(when, yes, no):
    assert (when(yes), when(no)) == (True, False)


@pytest.mark.parametrize("output", ["text", {}, {"n": "many"}, {"n": "nan"}, {"n": True}])
def test_a_condition_that_cannot_be_judged_fails_rather_than_skips(output):
    with pytest.raises(ProcessingError, match="Cannot tell whether n above 1"):
        When("n", above=1)(output)
