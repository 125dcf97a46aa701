import re
import sys

from tests.cli.command import threadline
from tests.support.provider import Error, Reply, ScriptedProvider, in_turn

SECRET = "sk-4f9a8b7c6d5e"


def test_check_tries_each_model_in_use_once_and_each_server(tmp_path):
    with ScriptedProvider(in_turn(Reply("OK"))) as provider:
        (tmp_path / ".env").write_text(f"LAB_KEY={SECRET}")
        (tmp_path / "threadline.yaml").write_text(f"""
logger: {{level: error}}
providers:
  lab: {{base_url: "{provider.base_url}", api_key: "${{LAB_KEY}}"}}
  idle: {{base_url: "{provider.base_url}", api_key: "${{LAB_KEY}}"}}
aliases: {{quick: lab.small}}
mcp: {{servers: {{time: {{command: mcp-server-time, approval: [convert_*, set_*]}}}}}}
agents: {{a: {{model: quick, servers: time}}, b: {{model: [lab/small, passthrough]}}}}
""")
        result = threadline(tmp_path.parent, "check", tmp_path.name)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.replace(f"{tmp_path}/", "").splitlines() == [
        "ok       files: 2 agents, 1 server",
        "warning  threadline.yaml, line 2: 'logger' is not supported, so it is ignored.",
        "skipped  provider idle: No agent, alias or `default_model` uses it.",
        "ok       model lab.small",
        "ok       server time: 2 tools",
        "warning  server time: 'set_*' in its `approval` matches none of its tools. Check the name.",
        "",
        "No problems, 2 warnings.",
    ]
    assert [request["model"] for request in provider.requests] == ["small"]
    assert provider.headers[0]["Authorization"] == f"Bearer {SECRET}"


def test_check_reports_every_failure_and_no_secret(tmp_path):
    (tmp_path / "broken.py").write_text("import os\nraise SystemExit('Cannot sign in with ' + os.environ['TOKEN'])")
    (tmp_path / "threadline.secrets.yaml").write_text(f"generic: {{api_key: {SECRET}}}")
    with ScriptedProvider(in_turn(Error(401, f"Wrong key {SECRET}"))) as provider:
        (tmp_path / "threadline.yaml").write_text(f"""
generic: {{base_url: "{provider.base_url}"}}
mcp:
  servers:
    broken: {{command: '{sys.executable}', args: [broken.py], env: {{TOKEN: {SECRET}}}}}
    unset: {{command: "${{TEST_UNSET}}"}}
agents: {{a: {{model: generic.m, skills: nowhere}}}}
""")
        result = threadline(tmp_path, "check")
    assert result.returncode == 1
    for words in (
        "failed   model generic.m",
        "Cannot sign in with",
        "TEST_UNSET",
        "nowhere: There",
        "4 problems.",
    ):
        assert words in result.stdout
    assert SECRET not in result.stdout + result.stderr


def test_check_reads_skills_toolbox_names_and_unused_providers(tmp_path):
    for name, header in {"good": "description: Greets.", "bad": "name: bad"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "SKILL.md").write_text(f"---\n{header}\n---\nWave.")
    (tmp_path / "app.py").write_text("from threadline import App, Toolbox\napp = App(Toolbox('billing', []))")
    (tmp_path / "threadline.yaml").write_text("""
default_model: passthrough
providers: {idle: {base_url: "http://127.0.0.1:1/v1", api_key: "${TEST_UNSET}"}}
agents:
  a: {skills: good, toolboxes: [billing, biling]}
  b: {skills: bad, toolboxes: remote}
  c: {plugins: [{permissions: {rules: [{deny: refund}]}}]}
""")
    result = threadline(tmp_path, "check")
    assert result.returncode == 1
    for pattern in (
        "ok +agent a: 1 skill",
        "failed +agent b: .*SKILL.md, line 1: The skill has no description",
        "warning +agent a: .*'biling'.*Did you mean 'billing'",
        "warning +agent b: .*'remote'.*another deployment",
        "warning +provider idle: .*TEST_UNSET",
        "warning +Agent 'c': 'refund' in Permissions matches none",
        "1 problem, 4 warnings",
    ):
        assert re.search(pattern, result.stdout), result.stdout


def test_check_stops_at_a_mistake_in_a_file(tmp_path):
    (tmp_path / "threadline.yaml").write_text("defualt_model: passthrough")
    result = threadline(tmp_path, "check")
    assert result.returncode == 2
    assert "line 1: 'defualt_model' is not a known key. Did you mean 'default_model'?" in result.stderr


def test_check_tries_the_models_that_embed_and_summarise(tmp_path):
    with ScriptedProvider(in_turn(Reply("OK"))) as provider:

        def check(embedding_model):
            (tmp_path / "threadline.yaml").write_text(f"""
providers:
  vectors: {{base_url: "{provider.base_url}", api_key: none}}
  cheap: {{base_url: "{provider.base_url}", api_key: none}}
  lost: {{base_url: "{provider.base_url}/nowhere", api_key: none}}
aliases: {{meaning: vectors.small}}
memory: {{embedding_model: "{embedding_model}"}}
agents: {{a: {{model: passthrough, compaction: {{model: cheap.mini}}}}}}
""")
            return threadline(tmp_path, "check").stdout

        assert check("meaning?dimensions=8").splitlines()[1:4] == [
            "skipped  provider lost: No agent, alias or `default_model` uses it.",
            "ok       model cheap.mini",
            "ok       embedding model meaning",
        ]
        assert [each for each in provider.requests if each["model"] == "small"] == [
            {"dimensions": 8, "model": "small", "input": ["OK"]}
        ]
        for broken in ("lost.small", "fastembed../nowhere"):
            assert f"failed   embedding model {broken}: " in check(broken)
