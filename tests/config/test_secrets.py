import pytest

from threadline.config import load_config
from threadline.errors import SetupError

SECRET = "sk-4f9a8b7c6d5e"
CONFIG = """\
openai: {base_url: "http://127.0.0.1:1/v1", api_key: "${TEST_UNSET}"}
mcp:
  servers:
    files: {target: "serve\u00a0'my files'", env: {MODE: fast}}
    events: {url: "http://127.0.0.1:1/sse?x=1"}
"""


def test_secrets_are_merged_key_by_key(write):
    secrets = f"openai:\n  api_key: {SECRET}\n  base_url:\nmcp: {{servers: {{files: {{env: {{TOKEN: t}}}}}}}}"
    config = load_config(write({"threadline.yaml": CONFIG, "threadline.secrets.yaml": secrets.encode("utf-16")}))
    openai, files = config.provider("openai"), config.server("files")
    assert (openai.base_url, openai.api_key.get_secret_value()) == ("http://127.0.0.1:1/v1", SECRET)
    assert (files.command, files.args, files.env) == ("serve", ["my files"], {"MODE": "fast", "TOKEN": "t"})
    assert (files.transport, config.server("events").transport) == ("stdio", "sse")
    assert SECRET not in repr(openai)


def test_each_mistake_names_the_file_that_holds_it(write):
    files = {"threadline.yaml": "openai:\n  stream: maybe", "threadline.secrets.yaml": f"\nopenai:\n  apikey: {SECRET}"}
    with pytest.raises(SetupError) as raised:
        load_config(write(files))
    assert "threadline.yaml, line 2: openai.stream must be true or false" in str(raised.value)
    assert "secrets.yaml, line 3: 'apikey' is not a known key in openai. Did you mean 'api_key'?" in str(raised.value)
    assert SECRET not in str(raised.value)


def test_secrets_for_a_server_that_is_not_there_are_only_a_warning(write):
    secrets = "mcp:\n  servers:\n    file: {env: {TOKEN: t}}"
    config = load_config(write({"threadline.yaml": CONFIG, "threadline.secrets.yaml": secrets}))
    assert config.server_names == ["files", "events"]
    [warning] = config.warnings
    assert "line 3: The config has no server 'file'" in warning
    assert warning.endswith("Did you mean 'files'?")


def test_a_target_in_a_variable_decides_the_transport_once_it_is_known(write, monkeypatch):
    config = load_config(write({"threadline.yaml": "mcp: {servers: {a: {target: '${TEST_TARGET}', transport: sse}}}"}))
    monkeypatch.setenv("TEST_TARGET", "http://127.0.0.1:1/events")
    assert (config.server("a").url, config.server("a").transport) == ("http://127.0.0.1:1/events", "sse")
    monkeypatch.setenv("TEST_TARGET", "serve")
    with pytest.raises(SetupError, match="wrong `transport`"):
        config.server("a")


def test_responses_shares_openais_key_but_never_takes_it_to_another_address(write):
    files = {"threadline.secrets.yaml": f"openai: {{api_key: {SECRET}}}"}
    assert load_config(write(files)).provider("responses").api_key.get_secret_value() == SECRET
    files["threadline.yaml"] = "responses: {base_url: 'http://127.0.0.1:1/v1'}"
    assert load_config(write(files)).provider("responses").api_key is None


def test_a_no_break_space_in_the_only_entry_of_a_section_is_named(write):
    with pytest.raises(SetupError, match="line 2: There is a no-break space"):
        load_config(write({"threadline.secrets.yaml": f"openai:\n  api_key:\u00a0{SECRET}"}))
