"""A small app, and `threadline dev` run on it as a user would run it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil

from tests.support.provider import calls
from threadline_cli.stack.environment import SEEN_ONLY_BY
from threadline_cli.stack.waiting import wait_until

PATIENCE = 90

APP = '''
import os
import subprocess
import time
from pathlib import Path

from threadline import Agent, App, tool

if Path("crash").exists():
    os.write(2, b"the disk is on fire\\n")
    os._exit(7)


@tool(idempotent=True)
def greet() -> str:
    """Greet the user."""
    return "hello"


@tool
def spawn() -> str:
    """Start a process that runs on."""
    return str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)


@tool(timeout=600)
def hang() -> str:
    """Take far too long."""
    print("hanging")
    time.sleep(600)


app = App(Agent("clerk", instruction="Call the tool that the user names.", tools=[greet, spawn, hang]))
'''


def call_the_named_tool(request):
    """The model's script: it calls the tool that the user names, and repeats its result."""
    last = request["messages"][-1]
    return last["content"] if last["role"] == "tool" else calls((last["content"], {}))


def write_app(folder, provider):
    folder.mkdir()
    (folder / "app.py").write_text(APP)
    (folder / "threadline.yaml").write_text(
        f"default_model: generic.scripted\ngeneric:\n  base_url: {provider.base_url}\n"
    )
    return folder


def bare_environment():
    """This process's, without its keys or its stack. Where programs are installed stays."""
    dropped = {*SEEN_ONLY_BY, "THREADLINE_NATS_URL", "THREADLINE_NAMESPACE", "PYTHONPATH"}
    return {name: value for name, value in os.environ.items() if name not in dropped}


def ask(gateway_url, text, key=None, **fields):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = {"agent": "clerk", "input": text, "wait": 60, **fields}
    response = httpx.post(f"{gateway_url}/v1/runs", json=body, headers=headers, timeout=PATIENCE, trust_env=False)
    run = response.raise_for_status().json()
    assert run["status"] == "completed", run
    return run["output"]


class Dev:
    def __init__(self, folder, *arguments, env=None, program=(sys.executable, "-m", "threadline_cli")):
        self.folder = folder
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(
            [*program, "dev", "--port", "0", *arguments],
            cwd=folder,
            env=bare_environment() | (env or {}),
            stdout=self._log,
            stderr=self._log,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait(PATIENCE)
        print(self.output)  # For pytest to show if the test failed.
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text()

    @property
    def stack(self):
        return json.loads((self.folder / ".threadline" / "stack.json").read_text())

    def wait_for(self, text, times=1):
        wait_until(lambda: self.output.count(text) >= times or self.process.poll() is not None, PATIENCE)
        assert self.output.count(text) >= times

    def wait_ready(self):
        self.wait_for("Threadline is ready")

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def ask(self, text, **options):
        return ask(self.stack["gateway_url"], text, **options)
