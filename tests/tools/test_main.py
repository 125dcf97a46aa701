import asyncio
import os
import signal
import sys

import psutil
import pytest
import yaml

from tests.support.waiting import until
from threadline.core.steps import UNKNOWN_OUTCOME

MAIN = """
from pathlib import Path
from threadline.settings import load_settings
from threadline_tools.main import main
main(Path.cwd(), load_settings())
"""

APP = """
import asyncio, contextlib, time
from threadline.agents import Agent
from threadline.app import App
from threadline.tools import tool

@tool(timeout=0.05)
def stuck():
    time.sleep(600)

@tool(timeout=0.05)
async def deaf():
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)

app = App(Agent("shop", model="passthrough", tools=[stuck, deaf], servers=["plain"]))
"""


@pytest.fixture
async def service(tmp_path, server, store, nats_url, namespace):
    (tmp_path / "app.py").write_text(APP)
    config = {"mcp": {"servers": {"plain": server("plain", read_timeout_seconds=0.2)}}}
    (tmp_path / "threadline.yaml").write_text(yaml.safe_dump(config))
    env = os.environ | {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}
    env["THREADLINE_DRAIN_SECONDS"] = "0.5"  # Stuck work is waited for, in case it ends with a late result.
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", MAIN, cwd=tmp_path, env=env)
    try:
        await until(lambda: store.bus.request(store.subjects.ping("tools"), b"", 1))
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("tool", ["stuck", "deaf"])
async def test_a_tool_that_cannot_be_stopped_does_not_keep_the_process_alive(service, owner, tool):
    assert (await owner.call(tool)).code == UNKNOWN_OUTCOME
    service.terminate()
    assert await asyncio.wait_for(service.wait(), 30) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_a_hung_server_ends_with_the_process(service, owner, number):
    if number == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("Only Linux can end a child when its parent is killed.")
    assert (await owner.call("hang", toolbox="plain")).code == UNKNOWN_OUTCOME
    [child] = psutil.Process(service.pid).children()
    service.send_signal(number)
    await until(lambda: has_ended(child))
