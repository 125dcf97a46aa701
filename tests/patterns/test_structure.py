from tests.patterns.scripts import agent
from threadline import workflow
from threadline.patterns import chain, graph, router
from threadline.patterns.structure import structure_of
from threadline.store.registry import Structure

a, b, c = map(agent, "abc")


def arrows(structure):
    names = [node.title or node.name for node in structure.nodes]
    return {(names[edge.source], edge.label or edge.kind, names[edge.target]) for edge in structure.edges}


def test_nested_flows_are_opened_and_a_named_agent_is_one_node():
    inner = chain([b, c]).named("inner")
    structure = structure_of((a.or_else(b).timeout(5) >> router([inner, "far"])).named("whole"))
    assert structure.kind == "composition"
    assert arrows(structure) == {
        ("start", "then", "a"),
        ("a", "fails", "b"),
        ("a", "then", "route"),
        ("b", "then", "route"),
        ("route", "then", "inner"),
        ("route", "then", "far"),
        ("inner", "then", "end"),
        ("far", "then", "end"),
    }
    assert {node.name: node.within for node in structure.nodes}["far"] == "router"


def test_a_graphs_nodes_have_the_titles_that_it_reports_on():
    structure = structure_of(graph({"one": a, "two": b >> c}, [("one", "two")]).named("whole"))
    assert structure.kind == "graph"
    assert arrows(structure) == {("start", "then", "one"), ("one", "then", "two"), ("two", "then", "end")}


def test_agents_and_workflows_lead_to_those_that_they_call():
    @workflow(calls=[a])
    async def job(ctx):
        return await ctx.call(a, "Hi")

    desk = structure_of(agent("desk", agents=[a], handoffs=["billing"]))
    assert (desk.kind, arrows(desk)) == ("agent", {("desk", "calls", "a"), ("desk", "handoff", "billing")})
    assert (structure_of(job).kind, arrows(structure_of(job))) == ("workflow", {("job", "calls", "a")})


def test_a_structure_over_the_limit_keeps_only_its_kind():
    whole = a
    for _ in range(9):
        whole = chain([whole, whole])
    assert structure_of(whole.named("whole")) == Structure("chain")
