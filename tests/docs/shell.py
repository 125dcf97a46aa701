"""Shell blocks, a command at a time. Each must exit 0, or as its comment says: `# exits 3`."""

import re
import shlex
from pathlib import Path

import typer

from tests.docs.unrun import checked_instead
from tests.support.waiting import until
from threadline_cli.main import app

ID = re.compile(r"\b[0-9a-f]{16,}\b")
NEEDS_POSTGRES = re.compile(r"threadline (waiting|erase|restore|rebuild|verify|memory|threads)|curl|psql")


async def run_sh(desk, block):
    for command in re.split(r"(?<!\\)\n(?![ \t]|done\b|fi\b)", block.text):
        if command.strip() and not command.startswith("#"):
            await _run(desk, command)


async def run_console(desk, block):
    """What follows each `$ command` must be its output, apart from numbers, ids, spacing and what `...` leaves out."""
    before, *exchanges = re.split(r"^\$ ", block.text, flags=re.MULTILINE)
    assert not before, "A console block begins with a command."
    for exchange in exchanges:
        command, _, shown = exchange.partition("\n")
        output = await _run(desk, command)
        if output is not None:
            assert fits(shown, output), f"{command} printed:\n{output}"
            desk.ids = dict(zip(ID.findall(shown), ID.findall(output), strict=False)) | desk.ids


def fits(shown, output):
    def outline(text):
        text = re.sub(r"[━╸╺]", "", ID.sub("0", text))
        return "".join(re.sub(r"\d[\d.,]*(?:m?s\b)?", "0", text).split())

    return re.fullmatch(".*".join(map(re.escape, map(outline, shown.split("...")))), outline(output)) is not None


async def _run(desk, command):
    if checked_instead(command):
        return None
    if found := re.match(r"(?:\w+=\S+ )*threadline dev\b(.*)", command):
        return await _dev(desk, shlex.split(found[1], comments=True))
    command = ID.sub(lambda id: desk.ids.get(id[0], id[0]), desk.redirected(command))
    if re.search(r"threadline (?!init|graph)|curl|python", command):
        await desk.deploy(*(("memory", "projector", "gateway") if NEEDS_POSTGRES.search(command) else ()))
    if command.endswith("&"):
        return await _serve_a_toolbox(desk, command)
    code, output = await desk.shell(command, input="Hello.\n" if "threadline chat" in command else "")
    stated = re.search(r"#.*\bexits (\d+)", command)
    assert code == (int(stated[1]) if stated else 0), f"{command} gave {code}:\n{output}"
    return output


async def _serve_a_toolbox(desk, command):
    async def count():
        return sum(each.online for each in await desk.client.tools())

    async def has_one_more():
        return await count() > before

    before = await count()
    await desk.must(command)
    await until(has_one_more)


async def _dev(desk, arguments):
    """The same services start in this process. tests/stack runs the command itself."""
    options = typer.main.get_command(app).commands["dev"].make_context("dev", arguments).params
    desk.app_folder = Path(desk.env["PWD"], options["directory"])
    desk.code = []
    await desk.deploy()
