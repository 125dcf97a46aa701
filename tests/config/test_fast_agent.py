"""These only load files. No address or command in them is called."""

from pathlib import Path

import pytest

from threadline.config import load_config
from threadline.errors import SetupError
from threadline.project import load_project
from threadline_cli.stack.changes import Changes

SAMPLES = Path(__file__).parents[3] / "shared" / "fast-agent"

CONFIG = """\
default_model: $system.default
model_references: {system: {default: haiku}}
logger: {level: error}
some_later_key: 1
anthropic: {cache_mode: "off", reasoning: null}
mcp:
  servers:
    files: {target: serve ., protocol_mode: legacy}
    desk: {target: "http://127.0.0.1:1/mcp", protocol_mode: auto}
"""
CARD = """\
---
type: agent
name: Order Clerk
servers: [files]
tools:
  files: ["read_*"]
request_params:
  maxTokens: "200"
  temperature: 0
  max_iterations: 4
---

Grüße. Quote ${PRICE}.
"""


def test_its_config_and_secrets_load_with_one_warning_for_each_unsupported_key(write):
    secrets = "openai: {api_key: <your-api-key-here>}\nmcp: {servers: {desk: {access_token: t}}}"
    config = load_config(write({".fast-agent/fast-agent.yaml": CONFIG, "fastagent.secrets.yaml": secrets}))
    assert config.resolve_model(config.default_model) == [("anthropic", "claude-haiku-4-5", {})]
    assert (config.provider("anthropic").cache, config.provider("openai")) == (False, None)
    assert (config.server("desk").transport, config.server("desk").bearer_token.get_secret_value()) == ("http", "t")
    assert [warning.partition("fast-agent.yaml, ")[2] for warning in config.warnings] == [
        "line 3: 'logger' is not supported, so it is ignored.",
        "line 4: 'some_later_key' is not supported, so it is ignored.",
        "line 8: 'protocol_mode' is not supported, so it is ignored. The same goes for 1 more.",
    ]


def test_threadline_yaml_adds_to_its_config(write):
    own = "mcp: {servers: {files: {approval: write_*}}}"
    files = load_config(write({"fast-agent.yaml": CONFIG, "threadline.yaml": own})).server("files")
    assert (files.command, files.approval) == ("serve", ["write_*"])


def test_its_generic_provider_is_a_local_ollama(write, monkeypatch):
    monkeypatch.delenv("GENERIC_BASE_URL", raising=False)
    config = load_config(write({"fast-agent.yaml": "default_model: generic.qwen3"}))
    assert config.provider("generic").base_url == "http://localhost:11434/v1"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("agent-cards/a.md", CARD),
        (".fast-agent/agent-cards/a.md", CARD.replace("\n", " \r\n").encode("utf-8-sig")),
        ("a.md", ("\n" + CARD).encode("utf-16")),
        ("a.yml", CARD.replace("---\n\n", "instruction: ").replace("$", "$$")),
    ],
    ids=["clean", "bom and crlf", "beside the config", "yaml"],
)
def test_a_card_is_an_agent(write, name, saved):
    others = {"notes.md": "---\ntitle: Notes\n---\ntype: agent", "compose.yml": "services: {}"}
    [agent] = load_project(write({"fast-agent.yaml": CONFIG, name: saved, **others})).agents.values()
    assert (agent.name, agent.instruction, agent.max_iterations) == ("Order_Clerk", "Grüße. Quote ${PRICE}.", 4)
    assert (agent.tool_filter, agent.params) == ({"files": ["read_*"]}, {"max_tokens": 200, "temperature": 0})


def test_what_cards_cannot_do_is_said_once(write):
    cards = {
        "agent-cards/a.md": "---\nshell: true\n---\nIt is {{currentDate}}.",
        "agent-cards/b.yaml": "shell: true",
        "agent-cards/c.md": "---\ntype: maker\nworker: a\n---",
    }
    config = load_config(write(cards))
    assert config.agent_names == ["a", "b"]
    assert [warning.partition("agent-cards/")[2] for warning in config.warnings] == [
        "a.md, line 4: {{currentDate}} is not supported, so the model sees it as written.",
        "c.md, line 2: Cards of type 'maker' are not supported, so this one is skipped.",
        "a.md, line 2: 'shell' is not supported, so it is ignored. The same goes for 1 more.",
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"fast-agent.yaml": "\ndefualt_model: haiku"}, r"fast-agent\.yaml, line 2: .*Did you mean 'default_model'"),
        ({"fast-agent.yaml": "loger: {}"}, "Did you mean 'logger'"),
        ({"fast-agent.yaml": "openai:\napi_key: k"}, "line 2: .*belongs under a provider"),
        ({"a.md": CARD.replace("request_params", "request_parms")}, r"a\.md, line 7: .*Did you mean 'request_params'"),
        ({"a.md": CARD.replace(": 4", ": few")}, r"a\.md, line 10: .*max_iterations must be a whole number"),
        ({"a.md": CARD.replace("files", "flies")}, r"a\.md, line 4: .*Did you mean 'files'"),
        ({"a.md": CARD, "b.md": CARD}, r"b\.md, line 3: a\.md also has an agent 'Order_Clerk'"),
        ({"agent-cards/a.md": "---\nmodel: haiku\nHello"}, r"a\.md, line 1: .*never ends"),
        ({"agent-cards/a.md": "---\ntype: agnet\n---"}, r"a\.md, line 2: .*Did you mean 'agent'"),
        ({"agent-cards/a.md": "---\ninstruction: A\n---\nB"}, r"a\.md, line 2: .*Keep one"),
    ],
)
def test_a_mistake_is_still_an_error_in_its_own_file(write, files, message):
    with pytest.raises(SetupError, match=message):
        load_project(write({"fast-agent.yaml": CONFIG} | files))


@pytest.mark.parametrize("name", ["threadline.secrets.yaml", ".fast-agent/fast-agent.yaml", "agent-cards/a.md", "a.md"])
def test_dev_notices_a_change_to_any_of_them(write, tmp_path, name):
    changes = Changes(tmp_path, tmp_path / ".threadline")
    write({name: CARD, "notes.md": "Not a card."})
    assert changes.poll() + changes.poll() == [tmp_path / name]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="fast-agent's examples are not in ../shared")
def test_its_own_examples_load(tmp_path, monkeypatch):
    monkeypatch.setenv("FAST_AGENT_MODEL", "haiku")
    configs = [load_config(file.parent) for file in SAMPLES.rglob("*.yaml")]
    assert configs
    for config in configs:
        assert [config.server(name) for name in config.server_names]
        assert config.resolve_model(config.default_model)
    for cards in {file.parent for file in SAMPLES.rglob("*.md")}:
        folder = tmp_path / cards.name
        folder.mkdir()
        (folder / "fast-agent.yaml").symlink_to(cards.parent / "fast-agent.yaml")
        (folder / "agent-cards").symlink_to(cards)
        agents = load_project(folder).agents
        assert set(agents) == {file.stem for file in cards.glob("*.md")}
        assert all(agent.instruction for agent in agents.values() if agent.needs_model)


def test_an_empty_card_makes_a_warning_and_no_agent(write):
    config = load_config(write({"agent-cards/a.yaml": ""}))
    assert config.agent_names == []
    assert "a.yaml: It is empty" in config.warnings[0]
