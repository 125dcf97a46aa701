"""The operator's commands on replicated streams, with no replicas in their own settings."""

import asyncio
import re
import sys
from subprocess import PIPE

from tests.cluster.traffic import WORKFLOW


async def upkeep(trial):
    """Yields a sentence for each thing that goes wrong."""
    thread = next(order.thread for order in trial.traffic.orders if order.agent == WORKFLOW)
    _, exported, _ = await _command(trial, "export", thread)
    (copy := trial.shop.folder / "copy.jsonl").write_text(re.sub(r',"crc":"\w+"', "", exported).replace(thread, "copy"))
    for expected, *command in [
        (0, "import", copy),
        (0, "erase", thread, "--yes"),
        (1, "export", thread),
        (0, "export", "copy"),
        (0, "rebuild"),
        (0, "verify"),
    ]:
        code, output, errors = await _command(trial, *command)
        if code != expected:
            yield f"`{command[0]}` exited with {code}: {(output + errors)[-400:]}"
    for name, group in (await asyncio.to_thread(trial.stack.nodes.groups)).items():
        if len(group.get("replicas", ())) != 2:
            yield f"{name} is not on three servers: {group}."


async def _command(trial, *arguments):
    program = (sys.executable, "-m", "threadline_cli", *arguments)
    options = {"cwd": trial.shop.folder / "new", "env": trial.stack.environment("operator")}
    process = await asyncio.create_subprocess_exec(*program, stdout=PIPE, stderr=PIPE, **options)
    output, errors = await process.communicate()
    return process.returncode, output.decode(), errors.decode()
