import jsonschema
import pytest
import yaml

from threadline import Memory
from threadline.config import load_config
from threadline.errors import SetupError
from threadline.project import load_project, load_tools
from threadline_cli.schemas.config_file import config_schema


def project(folder, text):
    (folder / "threadline.yaml").write_text(f"default_model: passthrough\n{text}")
    return folder


@pytest.mark.parametrize(
    "options", [{"scope": "team"}, {"recall": True}, {"recall": 21}, {"tools": False, "recall": 0}]
)
def test_a_memory_checks_its_options(options):
    with pytest.raises(SetupError, match="memory"):
        Memory(**options)


@pytest.mark.parametrize(
    ("written", "meant"),
    [("true", Memory()), ("false", None), ("{scope: thread, recall: 0}", Memory("thread", recall=0))],
)
def test_yaml_declares_the_same_memory_to_every_service_and_to_an_editor(tmp_path, written, meant):
    text = f"agents: {{a: {{memory: {written}}}}}"
    jsonschema.validate(yaml.safe_load(text), config_schema())
    for load in (load_project, load_tools):
        assert load(project(tmp_path, text)).agents["a"].memory_options == meant


@pytest.mark.parametrize(
    ("text", "words"),
    [("agents: {a: {memory: {scope: team}}}", "scope"), ("memory: {embedding_model: opnai.small}", "openai")],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, text, words):
    with pytest.raises(SetupError, match=f"(?s)threadline.yaml, line 2.*{words}"):
        load_config(project(tmp_path, text))
