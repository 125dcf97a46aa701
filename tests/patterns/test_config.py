import re
from pathlib import Path

import pytest

from tests.patterns.scripts import serve
from threadline.errors import SetupError
from threadline.project import load_project, load_tools

HEAD = "default_model: passthrough\nagents:\n  writer: {}\n  editor: {}\n  team:\n"
GRAPH = "type: graph\nnodes: [writer, editor]\nconnections:\n- {from: writer, to: editor}\n"
IMPORTS = "from threadline import *\nfrom threadline.patterns import *\n"


def load(folder, team, more="", code=None):
    """The team's keys begin on line 6, and the code on line 3."""
    (folder / "threadline.yaml").write_text(HEAD + "".join(f"    {line}\n" for line in team.splitlines()) + more)
    if code:
        (folder / "app.py").write_text(IMPORTS + code)
    return load_project(folder)


@pytest.mark.parametrize(
    ("team", "message"),
    [
        (
            "type: chain\nsequence:\n- writer\n- editer",
            "line 9: .*no agent 'editer'. Did you mean 'editor'.*external_a",
        ),
        ("agents: [writr]", "line 6: .*Did you mean 'writer'"),
        ("type: parallel\nfan_out: writer\nfan_in: nobody", "line 8: .*no agent 'nobody'"),
        ("type: graph\nnodes:\n  one: writer\n  two: editer", "line 9: .*no agent 'editer'"),
        ("handoffs: [editer]", "line 6: .*Did you mean 'editor'"),
        ("handoffs: [team]", "line 6: .*only to another model agent"),
        ("type: router\nagents: [writer, team]", "line 7: .*cycle: team -> team"),
        ("type: chian", "line 6: .*must be 'agent', 'chain'"),
        ("type: chain", "line 5: `type: chain` needs 'sequence'"),
        ("sequence: [writer]", "line 6: 'sequence' has no effect on `type: agent`. It goes with `type: chain`"),
        ("type: chain\nsequence: writer\nmemory: true", "line 8: 'memory' has no effect on `type: chain`"),
        ("type: chain\nsequence: writer\nmodel: passthrough", "line 8: 'model' has no effect"),
        ("type: router\nagents: writer\napproval_timeout: 2", "line 8: 'approval_timeout' has no effect"),
        ("type: chain\nsequence: writer\nplugins: [permissions: {default: deny}]", "line 5: .*no tools of its own"),
        ("type: chain\nsequense: [writer]", "line 7: .*Did you mean 'sequence'"),
        ("type: orchestrator\nagents: writer\nplan_iterations: 101", "line 8: .*less than or equal to 100"),
        ("input: {type: objekt}", "line 5: .*input schema is not valid"),
        (GRAPH + "- {from: editor, to: writer}", "line 10: .*writer -> editor -> writer is a cycle"),
        (GRAPH + "- {from: editor, to: writr}", "line 10: .*no node 'writr'. Did you mean 'writer'"),
        (GRAPH + "- {form: editor, to: writer}", "line 10: .*Did you mean 'from'"),
        (GRAPH + "result: editer", "line 10: .*no node 'editer'"),
        (GRAPH.replace("}", ", when: {field: a}}"), "line 9: .*one or more of these tests"),
        (GRAPH.replace("}", ", when: {equal: a}}"), "line 9: .*Did you mean 'equals'"),
        (GRAPH.replace("}", ", when: {field: a, equals: b}}"), "line 5: .*writer gives no object"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, team, message):
    with pytest.raises(SetupError, match=rf"threadline\.yaml, {message}"):
        load(tmp_path, team)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('app = App(Agent("coded",\n  agents=["writr"]))', r"app\.py, line 4: .*Did you mean 'writer'"),
        ('line = chain(["writr"])\napp = App(line.named("coded"))', r"app\.py, line 3: .*Did you mean 'writer'"),
        ('app = App(chain(["team"]).named("coded"))', r"line \d: .*cycle: (coded -> team -> coded|team -> coded -> t)"),
        ('app = App(Agent("coded", input=int))', r"yaml, line 5: .*coded cannot take the output of writer"),
    ],
)
def test_code_and_config_are_checked_together(tmp_path, code, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, "type: chain\nsequence: [writer, coded]", code=code)


def test_handoffs_and_workflows_may_go_in_circles_and_external_agents_may_be_named(tmp_path):
    code = '@workflow(calls=["again", "team", "far"])\nasync def again(ctx): ...\napp = App(again)'
    more = "  back: {handoffs: team}\nexternal_agents: [far]"
    project = load(tmp_path, "handoffs: back\nagents: [again, far]", more, code)
    assert list(project.agents) == list(load_tools(tmp_path).agents) == ["again", "writer", "editor", "team", "back"]


def test_a_pattern_that_asks_a_model_needs_one(tmp_path):
    config = "agents:\n  a: {model: passthrough}\n  b: {type: chain, sequence: a}\n  c: {type: router, agents: a}"
    (tmp_path / "threadline.yaml").write_text(config)
    with pytest.raises(SetupError, match="line 4: Agent 'c' has no model"):
        load_project(tmp_path)


async def test_a_declared_pattern_has_types_guardrails_and_typed_conditions(system, tmp_path):
    team = """\
type: graph
input: {type: object, properties: {total: {type: number}}, required: [total]}
guardrails: [{pattern: secret, on: output}]
nodes: {read: same, large: writer, small: same}
connections:
- {from: read, to: large, when: {field: total, above: 100}}
- {from: read, to: small, otherwise: true}
"""
    load(tmp_path, team, code='app = App(function(lambda order: order, name="same").named("same"))')
    await serve(system, tmp_path, lambda request: "")
    inputs = [{"total": 101}, {"total": 5}, {"sum": 5}, {"total": 5, "note": "secret"}]
    large, small, wrong, guarded = [await system.client.run("team", each) for each in inputs]
    assert (large.output, small.output) == ({"large": '{"total":101}'}, {"small": {"total": 5}})
    assert (wrong.error.code, guarded.status) == ("invalid_input", "failed")


def test_the_manuals_projects_load(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "patterns.md").read_text()
    kinds = []
    for text in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL):
        (tmp_path / "threadline.yaml").write_text(f"default_model: passthrough\n{text}")
        kinds += [agent.body.label for agent in load_project(tmp_path).agents.values() if not agent.needs_model]
    assert kinds == ["evaluator_optimizer", "chain", "graph"]
