import pytest

from threadline.config import load_config
from threadline.errors import SetupError

SECRET = "sk-4f9a8b7c6d5e"
CLEAN = """\
default_model: generic.qwen3
generic: {base_url: "http://127.0.0.1:8080/v1", api_key: "${TEST_KEY:none}"}
mcp:
  servers:
    time:
      command: mcp-server-time
      args: [--version, 1.10, no]
      env: {DEBUG: true}
      read_timeout_seconds: 2.5
agents:
  clock:
    instruction: |
      Tell the time in Zürich.
    servers: [time]
    use_history: false
    max_iterations: 12
    params: {temperature: 0.2, stop: ["1", END], stream: true}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "threadline.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config(tmp_path)

    return load


def test_a_folder_needs_no_config_file(tmp_path):
    config = load_config(tmp_path)
    assert (config.default_model, config.provider("openai"), config.server_names) == (None, None, [])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(": 12", ': "12"').replace("2.5", "'2.5'").replace("0.2", '"0.2"').replace("false", '"False"'),
        CLEAN + "    description:\nopenai:\n",
    ],
    ids=["clean", "bom", "utf-16", "utf-16 unmarked", "crlf", "trailing tabs", "quoted numbers", "empty sections"],
)
def test_a_file_means_the_same_however_it_was_saved(load, saved):
    config = load(saved)
    assert config.default_model == "generic.qwen3"
    assert config.provider_names == ["generic"]
    assert config.server("time").model_dump(exclude_defaults=True) == {
        "command": "mcp-server-time",
        "args": ["--version", "1.10", "no"],
        "env": {"DEBUG": "true"},
        "read_timeout_seconds": 2.5,
    }
    clock = config.agent("clock")
    assert (clock.instruction, clock.use_history, clock.max_iterations) == ("Tell the time in Zürich.\n", False, 12)
    assert clock.params == {"temperature": 0.2, "stop": ["1", "END"], "stream": True}


def test_sections_can_share_settings_through_anchors(load):
    config = load("agents:\n  a: &base {max_iterations: 3, instruction: A}\n  b: {<<: *base, instruction: B}\n")
    assert (config.agent("b").max_iterations, config.agent("b").instruction) == (3, "B")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (f"openai:\n  api_kye: {SECRET}\n", 2, "Did you mean 'api_key'?"),
        ("mcp:\n  servers:\n    a:\n      comand: x\n", 4, "Did you mean 'command'?"),
        ("agents:\n  a:\ninstruction: x\n", 3, "belongs under an agent's name"),
        ("mcp:\n  servers:\n    a: {args: [x]}\n", 3, "mcp.servers.a must have exactly one of `command`"),
        (f"openai:\n  api_key: a\n  api_key: {SECRET}\n", 3, "already on line 2"),
        (f"openai:\n\tapi_key: {SECRET}\n", 2, "Use spaces"),
        (f"openai:\n\u00a0\u00a0api_key: {SECRET}\n", 2, "no-break space"),
        ("default_model:\u00a0passthrough\n", 1, "no-break space"),
        (f"openai: {{api_key:{SECRET}}}\n", 1, "a space after the colon"),
        (f"openai:\n  api_key:{SECRET}\n", 1, "a space after its colon"),
        (f'openai:\n  api_key: "{SECRET}\nagents:\n', 2, "never closed"),
        (f"openai:\n  api_key: *{SECRET}\n", 2, "in quotes"),
        (f"openai:\n  api_key: !{SECRET}\n", 2, "in quotes"),
        (f"openai:\n  api_key: [{SECRET}]\n", 2, "openai.api_key must be text"),
        (f"generic:\n  base_url: me:{SECRET}@127.0.0.1\n", 2, "must be an address such as"),
        ("\nopenai: {api_key: ${KEY}}\n", 2, "${VARIABLE} in quotes"),
        ("agents:\n  a:\n    max_iterations: many\n", 3, "agents.a.max_iterations must be a whole number"),
        ("agents:\n  a:\n    max_iterations: 0\n", 3, "must be greater than or equal to 1"),
        ("agents:\n  a:\n    params: {temperature: '0,5'}\n", 3, "temperature as a number"),
        ("agents:\n  - a\n", 1, "agents must be a section"),
        ("agents:\n  a:\n    instruction: Say: hello\n", 3, "in quotes"),
        ("agents: &a\n  a: *a\n", 2, "32 levels"),
        ("```yaml\nagents:\n```\n", 1, "Markdown fence"),
        ("agents:\n  a: {instruction: Zürich}\n".encode("cp1252"), 2, "Save the file as UTF-8"),
    ],
)
def test_a_mistake_names_its_line_and_mend_but_no_secret(load, text, line, words):
    with pytest.raises(SetupError) as raised:
        load(text)
    [message] = str(raised.value).splitlines()
    assert f"threadline.yaml, line {line}: " in message
    assert words in message
    assert SECRET not in message


def test_a_misnamed_file_is_not_silently_ignored(tmp_path):
    (tmp_path / "threadline.yml").write_text(CLEAN)
    with pytest.raises(SetupError, match="Rename it"):
        load_config(tmp_path)


def test_an_unset_variable_matters_only_to_the_section_that_uses_it(load):
    config = load("openai:\n  api_key: ${TEST_UNSET}\nmcp: {servers: {time: {command: clock}}}\n")
    assert config.server("time").command == "clock"
    with pytest.raises(SetupError, match=r"line 2: openai\.api_key needs the variable TEST_UNSET"):
        config.provider("openai")


def test_a_variable_comes_from_the_environment_then_dotenv_then_its_default(load, tmp_path, monkeypatch):
    config = load(CLEAN)
    assert config.provider("generic").api_key.get_secret_value() == "none"
    (tmp_path / ".env").write_bytes("# Keys\r\nexport TEST_KEY='from file'\r\n".encode("utf-16"))
    assert config.provider("generic").api_key.get_secret_value() == "from file"
    monkeypatch.setenv("TEST_KEY", "from environment")
    assert config.provider("generic").api_key.get_secret_value() == config.variable("TEST_KEY") == "from environment"


def test_a_variable_is_checked_once_it_is_resolved(load, monkeypatch):
    config = load("agents:\n  a:\n    max_iterations: ${TEST_LIMIT:-7}\n    instruction: Write $${NAME}.\n")
    assert (config.agent("a").max_iterations, config.agent("a").instruction) == (7, "Write ${NAME}.")
    monkeypatch.setenv("TEST_LIMIT", SECRET)
    with pytest.raises(SetupError, match=r"line 3: agents\.a\.max_iterations must be a whole number\.$"):
        config.agent("a")


def test_a_bad_line_in_dotenv_is_named_but_not_quoted(tmp_path):
    (tmp_path / ".env").write_text(f"A=1\n\nTEST_KEY: {SECRET}\n")
    with pytest.raises(SetupError, match=r"\.env, line 3: .*NAME=value") as raised:
        load_config(tmp_path).variable("TEST_KEY")
    assert SECRET not in str(raised.value)
