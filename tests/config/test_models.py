import pytest

from threadline.config import load_config
from threadline.errors import SetupError
from threadline.project import load_project, load_tools

CONFIG = """\
providers:
  lab: {base_url: "http://127.0.0.1:1/v1", api_key: "${TEST_UNSET}", default_model: "big?seed=1"}
aliases:
  fast: lab.small?temperature=0&top_p=0.5
  safe: [fast, haiku]
  opus: lab.big
"""


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("openai.gpt-4.1", [("openai", "gpt-4.1", {})]),
        ("openrouter/openai/gpt-4.1:free", [("openrouter", "openai/gpt-4.1:free", {})]),
        ("lab", [("lab", "big", {"seed": 1})]),
        ("opus", [("lab", "big", {})]),
        ("gpt-4.1", [("openai", "gpt-4.1", {})]),
        ("o3-mini?reasoning=low&store=false", [("responses", "o3-mini", {"reasoning": "low", "store": False})]),
        ("deepseek", [("deepseek", "deepseek-v4-flash", {})]),
        ("passthrough", [("passthrough", "passthrough", {})]),
        (
            "safe?temperature=1",
            [("lab", "small", {"temperature": 1, "top_p": 0.5}), ("anthropic", "claude-haiku-4-5", {"temperature": 1})],
        ),
    ],
)
def test_a_model_string_resolves_without_its_providers_key(write, text, models):
    assert load_config(write({"threadline.yaml": CONFIG})).resolve_model(text) == models


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("opnai.gpt-4.1", "Did you mean 'openai'"),
        ("sonet", "Did you mean 'sonnet'"),
        ("groq", "only a provider"),
        ("fast?temperature", "cannot be read"),
        ("fast?temperature=hot", "temperature as a number"),
    ],
)
def test_a_wrong_model_string_says_how_to_mend_it(write, text, words):
    with pytest.raises(SetupError, match=words):
        load_config(write({"threadline.yaml": CONFIG})).resolve_model(text)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("aliases:\n  a: b\n  b: [haiku, a]", "line 2: The aliases a -> b -> a form a circle"),
        ("aliases:\n  a:\n  b: a", "line 2: aliases.a must be a list"),
        ("aliases:\n  b: a\n  a: []", "line 3: An alias needs a model"),
        ("aliases:\n  a: [b, b, b, b, b]\n  b: [opus, opus, opus, opus]", "line 2: .*more than 16"),
        ("providers:\n  openai: {}", "line 2: 'openai' is built in"),
        ("providers:\n  my.lab: {}", "line 2: Name a provider"),
        ("providers:\n  lab:\n    prices:\n      m: {inptu: 1, output: 2}", "line 4: .*Did you mean 'input'"),
    ],
)
def test_aliases_and_providers_are_checked_on_loading(write, config, message):
    with pytest.raises(SetupError, match=message):
        load_config(write({"threadline.yaml": config}))


def test_only_the_llm_service_needs_the_variables_in_aliases_and_providers(write):
    config = (
        "ollama: {default_model: '${TEST_UNSET}'}\naliases: {x: '${TEST_UNSET}'}\nagents: {a: {model: [x, ollama]}}"
    )
    project = load_project(write({"threadline.yaml": config}))
    assert project.agents["a"].models == ("x", "ollama")
    with pytest.raises(SetupError, match=r"aliases\.x needs the variable TEST_UNSET"):
        project.config.resolve_model("x")


def test_the_tools_service_needs_no_variable_of_a_model_or_an_instruction(write):
    config = "default_model: ${TEST_UNSET}\nagents: {a: {instruction: '${TEST_UNSET}', skills: skills}}"
    folder = write({"threadline.yaml": config})
    assert load_tools(folder).agents["a"].skills == ["skills"]
    with pytest.raises(SetupError, match="TEST_UNSET"):
        load_project(folder)


def test_a_question_mark_needs_no_quotes_within_brackets(write):
    config = """
mcp: {servers: {s: {url: http://127.0.0.1:1/sse?x=1}}}
agents:
  a: {model: [groq.a, groq.b?temperature=0.9&seed=1], instruction: Why? Say why.}
"""
    project = load_project(write({"threadline.yaml": config}))
    assert project.agents["a"].models == ("groq.a", "groq.b?temperature=0.9&seed=1")
    assert project.agents["a"].instruction == "Why? Say why."
    assert project.config.server("s").url == "http://127.0.0.1:1/sse?x=1"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("threadline.yaml", "\nagents: {a: {model: 'groq.m?api_key=s3cret'}}"),
        ("threadline.yaml", "\nagents: {a: {model: groq.m, params: {Authorization: s3cret}}}"),
        ("threadline.yaml", "\naliases: {a: 'groq.m?token=s3cret'}"),
        ("app.py", "from threadline import *\napp = App(Agent('a', model='groq.m?x-api-key=s3cret'))"),
        ("app.py", "from threadline import *\napp = App(Agent('a', model='groq.m', params={'key': 's3cret'}))"),
    ],
)
def test_a_credential_among_a_models_options_is_refused_and_not_shown(write, file, text):
    with pytest.raises(SetupError, match=r"line 2: .*stored") as raised:
        load_project(write({file: text}))
    assert "s3cret" not in str(raised.value)
