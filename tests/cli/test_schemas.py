import json

import jsonschema
import msgspec
import pytest
import yaml

from threadline.core.commands import Start
from threadline.core.events import Commit, RunQueued
from threadline_cli.schemas import asyncapi
from threadline_cli.schemas.__main__ import main
from threadline_cli.schemas.config_file import config_schema
from threadline_cli.schemas.messages import message_schema


def test_the_check_fails_on_drift_and_writing_mends_it(tmp_path):
    main(tmp_path)
    main(tmp_path, check=True)
    (tmp_path / "messages" / "command.json").write_text("{}")
    (tmp_path / "messages" / "gone.json").write_text("{}")
    with pytest.raises(SystemExit, match=r"command\.json, .*gone\.json\. Run `make schemas`"):
        main(tmp_path, check=True)
    main(tmp_path)
    main(tmp_path, check=True)


def test_the_schemas_accept_what_is_sent_and_refuse_what_would_be_rejected():
    commit = Commit(1, "c", 1, 0.0, "shop", 1, 1, None, events=(RunQueued("r", "Hi", "f"),))
    jsonschema.validate(json.loads(msgspec.json.encode(commit)), message_schema("commit"))
    jsonschema.validate(json.loads(msgspec.json.encode(Start("Hi"))), message_schema("command"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"type": "start", "input": "Hi", "usr": "ann"}, message_schema("command"))


def test_every_reference_in_the_asyncapi_document_leads_somewhere(tmp_path):
    main(tmp_path)
    document = asyncapi.document()
    assert document["channels"]["commands"]["address"] == "{namespace}.inbox.{tenant}.{agent}.{thread}.command"
    references = []
    json.loads(json.dumps(document), object_hook=lambda node: references.append(node.get("$ref")))
    for reference in filter(None, references):
        file, _, pointer = reference.partition("#")
        target = json.loads((tmp_path / (file or "asyncapi.json")).read_text())
        for key in pointer.split("/")[1:]:
            target = target[key]
        assert target


def test_an_editor_accepts_what_the_loader_does_and_flags_a_misspelt_key():
    text = "agents: {a: {max_iterations: '${N}'}, b: }\nmcp: {servers: {s: {command: s, args: [1]}}}\nopenai:"
    jsonschema.validate(yaml.safe_load(text), config_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"agents": {"a": {"instructions": "Help."}}}, config_schema())
