"""How each kind of block is run. A page is one project, which its blocks build up in order."""

import asyncio
import json
import re
from functools import cache

import jsonschema
import psycopg
import yaml

from tests.docs.pages import ROOT
from tests.docs.shell import run_console, run_sh
from tests.docs.unrun import block_checked_instead
from tests.gateway.front_ends import node_folder, packages
from threadline.config import load_config
from threadline.config.yaml_file import _Loader
from threadline.logs import LogEntry, as_json
from threadline_cli.stack.programs import nats_server

IS_A_SCRIPT = re.compile(r"connect\(|127\.0\.0\.1:8700|LocalStack")
ENDING = "\n\nfrom tests.docs.declared import app_of\napp = app_of(globals())\n"


async def run_python(desk, block):
    """A test joins test_app.py, a script runs by itself, and all else joins app.py."""
    text = desk.redirected(block.text)
    if "def test_" in text:
        desk.tests.append(text)
        (desk.app_folder / "test_app.py").write_text("\n\n".join(desk.tests))
        names = " or ".join(re.findall(r"def (test_\w+)", text))
        output = await desk.must(f"pytest -q -k '{names}'")
        assert f"{text.count('def test_')} passed" in output
    elif IS_A_SCRIPT.search(block.text):
        needs = {"gateway": ":8700", "memory": "memory|erase", "projector": "erase"}
        await desk.deploy(*[service for service, mark in needs.items() if re.search(mark, block.text)])
        (script := desk.app_folder / "script.py").write_text(text)
        output = await desk.must(f"sample {script}")
        assert not re.search(r"^(failed\b|None$)", output, re.MULTILINE), output
    else:
        desk.code.append(text)
        (desk.app_folder / "app.py").write_text("\n\n".join(desk.code) + ENDING)
        await desk.try_new_agents()


async def run_yaml(desk, block):
    """Its keys join threadline.yaml."""
    file = desk.app_folder / "threadline.yaml"
    joined = _joined(yaml.compose(file.read_text(), _Loader), yaml.compose(desk.redirected(block.text), _Loader))
    file.write_text(yaml.serialize(joined))
    (desk.app_folder / ".env").write_text(
        "".join(f"{name}=docs\n" for name in re.findall(r"\$\{(\w+)}", file.read_text()))
    )
    desk.redirect_providers()
    config = load_config(desk.app_folder)
    assert config.warnings == []
    assert all(config.provider(name) for name in config.provider_names)
    if re.search("^agents:", block.text, re.MULTILINE):
        await desk.try_new_agents()
    else:
        await desk.must("threadline check")


def _joined(old, new):
    if not (isinstance(old, yaml.MappingNode) and isinstance(new, yaml.MappingNode)):
        return new
    pairs = {key.value: (key, value) for key, value in old.value}
    for key, value in new.value:
        pairs[key.value] = key, _joined(pairs.get(key.value, (key, None))[1], value)
    return yaml.MappingNode(new.tag, list(pairs.values()))


async def run_markdown(desk, block):
    """An agent card, or a skill for an agent to load."""
    is_a_card = "\ntype: " in block.text
    file = desk.app_folder / ("agent-cards/card.md" if is_a_card else "skills/sample/SKILL.md")
    file.parent.mkdir(parents=True)
    file.write_text(block.text)
    if is_a_card:
        await desk.try_new_agents()
        assert "card" in desk.stack.project.agents
    else:
        name = re.search("^name: (.*)", block.text, re.MULTILINE)[1]
        with (desk.app_folder / "threadline.yaml").open("a") as config:
            config.write("\nagents: {skilled: {skills: [skills]}}\n")
        await desk.deploy()
        run = await desk.client.call_tool("skilled", "load_skill", {"name": name})
        assert block.text.splitlines()[-1] in run.output


async def run_json(desk, block):
    """It must be a body of the gateway's, a message on the bus or a line of the log, with no field that those lack."""
    value = json.loads(block.text)
    if "level" in value:
        _is_a_line_of_the_log(value)
    else:
        assert any(schema.is_valid(value) for schema in _schemas()), "It fits nothing in schemas/."


def _is_a_line_of_the_log(shown):
    fields = dict(list(shown.items())[5:])
    entry = LogEntry(
        at=0, level=shown["level"], message=shown["message"], service=shown["service"], pid=shown["pid"], fields=fields
    )
    assert json.loads(as_json(entry)) == shown | {"time": "1970-01-01T00:00:00.000Z"}


@cache
def _schemas():
    def closed(node):
        return {"additionalProperties": False, **node} if "properties" in node and "type" in node else node

    def read(file):
        return json.loads(file.read_text(), object_hook=closed)

    api = read(ROOT / "schemas" / "openapi.json")["components"]
    named = [name for name, schema in api["schemas"].items() if "properties" in schema]
    bodies = [{"$ref": f"#/components/schemas/{name}", "components": api} for name in named]
    messages = map(read, (ROOT / "schemas" / "messages").glob("*.json"))
    return [jsonschema.Draft202012Validator(each) for each in (*bodies, *messages)]


async def run_sql(desk, block):
    await desk.deploy("projector")
    namespace = desk.env["THREADLINE_NAMESPACE"]
    options = f"-c search_path={namespace}"
    url = desk.stack.database_url
    async with await psycopg.AsyncConnection.connect(url, options=options, autocommit=True) as db, asyncio.timeout(30):
        while True:
            try:
                await db.execute(re.sub(r"\bthreadline(?=_\w+\.|\.)", namespace, block.text))
                return
            except psycopg.errors.UndefinedTable as error:
                if "threadline_" not in block.text:
                    raise error
                await asyncio.sleep(0.05)  # A projection makes its tables once the projector has started.


async def run_js(desk, block):
    await desk.deploy("gateway")
    if not (modules := desk.root / "node_modules").exists():
        modules.symlink_to(await asyncio.to_thread(packages))
    (script := desk.root / "script.mjs").write_text(desk.redirected(block.text))
    key = await desk.client.create_key(f"line-{block.line}", ["run"])
    output = await desk.must(f"KEY={key} {node_folder()}/node --experimental-websocket --no-warnings {script}")
    assert re.match(r"Done\.|run-", output), output


async def run_conf(desk, block):
    (desk.root / "sample.conf").write_text(block.text)
    await desk.must(f"{nats_server()} -t -c {desk.root}/sample.conf")


RUNNERS = {
    "conf": run_conf,
    "python": run_python,
    "yaml": run_yaml,
    "markdown": run_markdown,
    "json": run_json,
    "sql": run_sql,
    "js": run_js,
    "sh": run_sh,
    "console": run_console,
}


async def run(desk, block):
    if not block_checked_instead(block):
        assert block.language in RUNNERS, f"No runner claims {block.language!r}. See docs/contributing.md."
        await RUNNERS[block.language](desk, block)
