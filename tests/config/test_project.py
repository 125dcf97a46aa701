import sys

import pytest

from threadline.errors import SetupError
from threadline.project import load_project

IMPORTS = "from threadline import Agent, App\n"
MODEL = "default_model: passthrough\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(app=None, config=MODEL, encoding="utf-8"):
        if app is not None:
            (tmp_path / "app.py").write_text(IMPORTS + app, encoding=encoding)
        (tmp_path / "threadline.yaml").write_text(config)
        return load_project(tmp_path)

    return load


def test_agents_come_from_both_files_and_each_has_a_model(load):
    project = load(
        "def add(a: int, b: int) -> int:\n    return a + b\n"
        "app = App(Agent('sum', tools=[add]), Agent('own', model='openai.gpt-4.1'))",
        MODEL + "generic: {default_model: qwen3, api_key: '${TEST_UNSET}'}\nagents: {empty: , local: {model: generic}}",
    )
    assert {name: agent.model for name, agent in project.agents.items()} == {
        "sum": "passthrough",
        "own": "openai.gpt-4.1",
        "empty": "passthrough",
        "local": "generic",
    }
    assert list(project.agents["sum"].own_tools) == ["add"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_app_saved_on_windows_loads(load, encoding):
    assert load("app = App(Agent('a', 'Grüße'))", encoding=encoding).agents["a"].instruction == "Grüße"


def test_an_app_imports_its_neighbours_and_their_mistakes_are_placed_in_them(load, tmp_path):
    (tmp_path / "shop_orders.py").write_text("\n\nLIMIT = 1 / 0\n")
    with pytest.raises(SetupError, match=r"shop_orders\.py, line 3: ZeroDivisionError"):
        load("import shop_orders")


@pytest.mark.parametrize(
    ("app", "config", "message"),
    [
        ("\napp = App(", MODEL, r"app\.py, line 3: SyntaxError"),
        ("import no_such_module", MODEL, r"app\.py, line 2: ModuleNotFoundError.*install"),
        ("raise SystemExit", MODEL, r"app\.py, line 2: This exits on import"),
        ("\nAgent('a', tools=print)", MODEL, r"app\.py, line 3: Agent 'a': tools must be a list"),
        ("clerk = Agent('a')", MODEL, r"app\.py: It defines no `app`.*App\(clerk\)"),
        ("app = Agent('a')", MODEL, r"app\.py, line 2: `app` is of type Agent"),
        ("app = App(Agent('a'))", "", r"app\.py, line 2: Agent 'a' has no model"),
        ("app = App(Agent('a',\n model='qwen3'))", "", r"app\.py, line 3: .*does not begin with a provider"),
        ("app = App(Agent('a'))", "\ndefault_model: qwen3", r"yaml, line 2: .*does not begin with a provider"),
        ("app = App(Agent('a'))", "default_model: openai", r"yaml, line 1: .*only a provider"),
        ("app = App(Agent('a', servers=['time']))", MODEL, r"app\.py, line 2: .*no server 'time'"),
        (
            None,
            MODEL + "mcp: {servers: {time: {command: x}}}\nagents:\n  a:\n    servers: [tmie]",
            r"yaml, line 5: .*Did you mean 'time'",
        ),
        ("app = App(Agent('a'))", MODEL + "agents:\n  a:", r"yaml, line 3: app\.py also has an agent 'a'"),
        (None, MODEL + "agents:\n  a/b:", r"yaml, line 3: 'a/b' cannot name an agent"),
        (None, MODEL, r"has no agents.*threadline init"),
    ],
)
def test_a_mistake_names_its_file_its_line_and_the_mend(load, app, config, message):
    with pytest.raises(SetupError, match=message):
        load(app, config)


def test_an_exception_on_import_does_not_reveal_a_secret(load, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-4f9a8b7c6d5e")
    with pytest.raises(SetupError, match=r"line 3: ValueError: .*'\[hidden\]'"):
        load("import os\nint(os.environ['SHOP_TOKEN'])")


def test_an_agent_in_the_config_can_have_typed_output_and_fallbacks(load):
    output = "{type: object, properties: {n: {type: integer, minimum: 1}}, additionalProperties: false}"
    agent = load(config=f"agents:\n  a:\n    model: [haiku, passthrough]\n    output: {output}").agents["a"]
    assert agent.models == ("haiku", "passthrough")
    assert agent.output_schema["properties"]["n"]["minimum"] == 1
    assert agent.output_schema["additionalProperties"] is False


def test_an_app_may_hold_only_toolboxes_but_none_named_as_a_server(load):
    app = "from threadline import Toolbox\napp = App(Toolbox('time', []))"
    assert list(load(app, "").toolboxes) == ["time"]
    with pytest.raises(SetupError, match=r"line 1: app\.py has a toolbox 'time'"):
        load(app, "mcp: {servers: {time: {command: x}}}")
