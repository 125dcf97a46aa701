"""Every sample that the suite cannot run: why not, and what is checked in its place."""

import ast
import importlib.metadata
import inspect
import re
import shlex
import tomllib
from itertools import takewhile
from urllib.parse import urlsplit

import typer
import yaml

import threadline
from tests.docs.pages import ROOT
from threadline_cli.main import app


def _targets_exist(words):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = [each for each in words[words.index("make") + 1 :] if "=" not in each]
    assert named and set(named) <= set(targets)
    for name, _, value in (each.partition("=") for each in words[words.index("make") :] if "=" in each):
        assert f"$({name})" in (ROOT / "Makefile").read_text()
        _paths_exist(value.split())


def _paths_exist(words):
    for word in words:
        if re.match(r"(deploy|tests|docker-compose)[/.]", word):
            assert (ROOT / word.partition("::")[0]).exists(), word


def _compose_has(words):
    _paths_exist(words)
    files = [words[at + 1] for at, each in enumerate(words) if each in ("--file", "-f")] or ["docker-compose.yml"]
    services = {name for file in files for name in yaml.load((ROOT / file).read_text(), yaml.BaseLoader)["services"]}
    named = [words[at + 1].partition("=")[0] for at, each in enumerate(words) if each in ("--scale", "--rm", "-T")]
    assert {each for each in named if not each.startswith("-")} <= services
    if "operator" in words and "threadline" in words:
        command, arguments = typer.main.get_command(app), words[words.index("threadline") + 1 :]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("threadline", list(takewhile(lambda each: each not in "<>|", arguments)))


def _is_a_package(words):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    importlib.metadata.version(project["name"] if words[-1] == "." else words[-1])


def _is_the_images_user(words):
    assert words[3] in (ROOT / "deploy" / "Dockerfile").read_text()


def _names_three_servers(words):
    assert len({urlsplit(each).hostname for each in words[1].partition("=")[2].split(",")}) == 3


COMMANDS = (
    (r"export THREADLINE_NATS_URL=\S+,", "They are other machines. tests/cluster uses a list.", _names_three_servers),
    (r"(\w+=(\$\(.*?\)|\S+) )*make ", "These targets are the suite itself, or take minutes.", _targets_exist),
    (r"docker compose ", "There is no Docker engine. tests/deploy runs the file's commands.", _compose_has),
    (r"(docker|kubectl) ", "There is no engine, and no cluster.", _paths_exist),
    (
        r"(python3 -m venv .* && )?pip install ",
        "It downloads packages. tests/deploy installs the wheel.",
        _is_a_package,
    ),
    (r"sudo chown -R ", "It needs root.", _is_the_images_user),
)


def _connect_takes_its_arguments(text):
    calls = [each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Call)]
    [call] = [each for each in calls if ast.unparse(each.func) == "threadline.connect"]
    inspect.signature(threadline.connect).bind(*call.args, **{each.arg: each.value for each in call.keywords})


def _listens_as_deployed(text):
    assert re.search(r"listen \S+:\d+", text)[0] in (ROOT / "deploy" / "nginx.conf").read_text()


def _libpq_reads_it(text):
    from psycopg.conninfo import conninfo_to_dict

    assert conninfo_to_dict(text.strip())["sslmode"] == "verify-full"


def _holds_no_command(text):
    assert not re.search(r"^(\$|threadline|make|docker|curl|import) ", text, re.MULTILINE)


BLOCKS = (
    (
        "python",
        "tls://",
        "It needs the certificates and names of compose. tests/deploy tests TLS.",
        _connect_takes_its_arguments,
    ),
    ("nginx", "", "It is a few lines of a container's config.", _listens_as_deployed),
    ("text", "postgresql://", "It is the address of a server elsewhere.", _libpq_reads_it),
    ("text", "", "It is a drawing.", _holds_no_command),
)


def checked_instead(command):
    for pattern, _, check in COMMANDS:
        if re.match(pattern, command):
            check(shlex.split(command.replace("\\\n", ""), comments=True))
            return True
    return False


def block_checked_instead(block):
    for language, mark, _, check in BLOCKS:
        if block.language == language and mark in block.text:
            check(block.text)
            return True
    return False
