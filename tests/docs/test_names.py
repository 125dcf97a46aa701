"""What the prose names, outside its samples, exists."""

import re
from functools import cache

import typer

from tests.docs.pages import PAGES, ROOT, code_spans
from threadline_cli.main import app

COMMAND = typer.main.get_command(app)


@cache
def spans():
    return sorted({each for page in PAGES for each in code_spans(page)})


def flags_of(command):
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--")}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


def test_every_path_exists():
    paths = [each for each in spans() if re.fullmatch(r"(libs|services|tests|examples|benchmarks)/[\w./-]+", each)]
    assert paths and [each for each in paths if not (ROOT / each).exists()] == []


def test_every_command_has_the_flags_that_it_is_shown_with():
    shown = [each.split()[1:] for each in spans() if re.match("threadline [a-z]", each)]
    shown += [each.split() for each in code_spans("docs/cli.md") if each.split()[0] in COMMAND.commands]
    assert shown
    for words in shown:
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= flags_of(COMMAND.commands[words[0]]), words


def test_every_command_is_in_the_reference_and_every_flag_in_the_manual():
    assert set(COMMAND.commands) - {each.split()[0] for each in code_spans("docs/cli.md")} == set()
    manual = " ".join((ROOT / page).read_text() for page in PAGES)
    missing = flags_of(COMMAND) - set(re.findall(r"--[\w-]+", manual))
    assert missing - {"--reload"} == set()  # It is the default, and --no-reload is there.


def test_the_map_of_the_code_has_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text()
    patterns = ("libs/*", "libs/threadline/*", "services/*")
    packages = [each.parent.name for pattern in patterns for each in ROOT.glob(f"{pattern}/__init__.py")]
    assert [each for each in packages if not re.search(rf"[`/]{each}[`/]", page)] == []
