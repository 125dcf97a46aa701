import asyncio
import os
import sys
from pathlib import Path

import pytest

from threadline import Agent

EXAMPLE = Path(__file__).parents[2] / "examples/bus/publish.py"


@pytest.mark.parametrize(("agent", "code", "last_line"), [("a", 0, "Hello."), ("b", 1, "The agents are: a.")])
async def test_the_example_that_uses_only_nats(system, nats_url, namespace, agent, code, last_line):
    await system.start(Agent("a"))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, EXAMPLE, nats_url, agent, "Hi"),
        env={**os.environ, "THREADLINE_NAMESPACE": namespace},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    assert (process.returncode, output.decode().strip()[-len(last_line) :]) == (code, last_line)
