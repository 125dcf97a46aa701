"""An agent's keys for control of its loop."""

import sys
from types import SimpleNamespace

import pytest

from threadline import Budget, Compaction
from threadline.errors import SetupError
from threadline.project import load_project, load_tools

EVERYTHING = r"""default_model: passthrough
agents:
  clerk:
    on_busy: steer
    human_input: true
    parallel_tools: false
    approval_timeout: 3600
    state: {count: 0, zip: "01234"}
    budget: {tokens: "${TEST_UNSET:5000}", on_exhausted: wait}
    compaction: {window: 8000}
    plugins:
      - model_metrics
      - permissions:
          rules:
            - {deny: refund, when: {amount: {gt: 500}}}
      - reminder: {text: Be brief., every: 3}
    guardrails:
      - {pattern: '\d{16}', on: input, action: rewrite, replacement: ""}
    stop:
      max_rounds: 10
      all: [{timeout: 60}, {any: [{timeout: 90}, {tool_called: done}]}]
  plain: {compaction: false}
"""

AUDIT = """from threadline import App, Plugin
from threadline.plugins import register_plugin

@register_plugin("audit")
class Audit(Plugin):
    def __init__(self, level, loud=False):
        self.level = 10 // level

app = App()
"""


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def config(*lines):
    return "default_model: passthrough\nagents:\n  a:\n" + "".join(f"    {line}\n" for line in lines)


async def test_every_key_reaches_the_agent(write):
    agents = load_project(write({"threadline.yaml": EVERYTHING})).agents
    agent = agents["clerk"]
    assert (agent.on_busy, agent.human_input, agent.parallel_tools, agent.approval_timeout) == (
        "steer",
        True,
        False,
        3600,
    )
    assert (agent.budget, agent.compaction) == (Budget(5000, on_exhausted="wait"), Compaction(8000))
    assert (agent.state_type.initial, agent.stop_after) == ({"count": 0, "zip": "01234"}, 90)
    assert [each.label for each in agent.all_plugins] == [
        "ModelMetrics",
        "Reminder",
        "stop(max_rounds | (timeout & (timeout | tool_called)))",
        "guardrail(pattern)",
        "guardrail(pattern)",  # The same, on what a person answers.
        "Permissions",
    ]
    *_, cards, _, permissions = agent.all_plugins
    await cards.run_start(ctx := SimpleNamespace(input="a4111111111111111b"))
    assert ctx.input == "ab"
    calls = [SimpleNamespace(tool="refund", arguments={"amount": amount}) for amount in (500, 501)]
    assert [await permissions.before_tool(each) is None for each in calls] == [True, False]
    assert (agents["plain"].compaction_rules, agents["plain"].all_plugins) == (None, [])


def test_a_plugin_is_found_in_the_app_or_among_installed_packages(write):
    folder = write(
        {
            "app.py": AUDIT,
            "threadline.yaml": config("plugins: [{audit: {level: 2}}, quiet]"),
            "site/quiet_plugin.py": "from threadline import Plugin\nclass Quiet(Plugin): pass",
            "site/quiet-1.dist-info/METADATA": "Name: quiet\nVersion: 1",
            "site/quiet-1.dist-info/entry_points.txt": "[threadline.plugins]\nquiet = quiet_plugin:Quiet",
        }
    )
    sys.path.append(str(folder / "site"))
    audit, quiet = load_project(folder).agents["a"].plugins
    assert (audit.level, quiet.label) == (5, "Quiet")
    assert load_tools(folder).agents["a"].plugins == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["plugins:", "  - model_metrics", "  - audti"], "line 6: There is no plugin 'audti'. Did you mean 'audit'?"),
        (["plugins:", "  - audit:", "      levl: 1"], "line 6: The plugin audit has no option 'levl'. Did you mean"),
        (["plugins: [audit]"], "line 4: The plugin audit needs the option 'level'."),
        (["plugins: [{audit: {level: 0}}]"], "line 4: ZeroDivisionError"),
        (["plugins:", "  - audit:", "    level: 1"], "line 5: agents.a.plugins[0] must be a plugin's name, or"),
        (["plugins:", "  - permissions:", "      rules: [{deni: x}]"], "line 5: Rule 1: A rule has no key 'deni'."),
        (["guardrails:", "  - pattern: a", "  - pattern: '(a'"], "line 6: This is not a pattern"),
        (["guardrails: [{pattern: a, on: outputs}]"], "line 4: A guardrail is `on` input, output or arguments"),
        (["guardrails: [{patern: a}]"], "line 4: 'patern' is not a known key in agents.a.guardrails[0]. Did you"),
        (["stop:", "  any:", "    - max_round: 1"], "line 6: 'max_round' is not a known key"),
        (["stop: {all: [{}]}"], "line 4: There is no stop condition here."),
        (["budget: {on_exhausted: wait}"], "line 4: A budget needs tokens, cost or both."),
        (["budget: {tokens: -1}"], "line 4: agents.a.budget.tokens must be"),
        (["compaction: {window: 5}"], "line 4: Compaction: window must be"),
        (["compaction: {model: opnai.x}"], "line 4: "),
        (["on_busy: stear"], "line 4: agents.a.on_busy must be"),
    ],
)
def test_a_mistake_is_shown_with_its_file_and_line(write, lines, message):
    with pytest.raises(SetupError) as raised:
        load_project(write({"app.py": AUDIT, "threadline.yaml": config(*lines)}))
    assert f"threadline.yaml, {message}" in str(raised.value)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("budget=Budget(tokens=-1)", "A budget takes a whole number"),
        ("budget=Budget(dollars=1)", "dollars"),
        ("guardrails=[lambda: True]", "A guardrail is a function of the value"),
        ("context={'A': 'text'}", "context must give functions"),
        ("resources={'db': 1}", "resources must name functions"),
        ("state={'a': object()}", "cannot be written as a JSON object"),
    ],
)
def test_a_mistake_in_the_app_is_shown_with_its_line(write, argument, message):
    app = f"from threadline import Agent, App, Budget\n\napp = App(Agent('a', {argument}))"
    with pytest.raises(SetupError, match=f"app.py, line 3: .*{message}"):
        load_project(write({"app.py": app}))
