"""Where one page's samples run: a folder, a shell, and a stack whose every address is on loopback."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.docs.model import EVERYTHING, example
from threadline.config import PROVIDERS
from threadline.core import events

SECONDS = 90
ADDRESS = re.compile(r"(?:\b(?:https?|wss?|nats|tls|postgresql)://|\b(?=localhost:|127\.0\.0\.1:))([^/\s\"'`}]+)")


class Desk:
    def __init__(self, folder, programs, stack, client, addresses):
        """`addresses` has the server of ours that stands for each address in the manual."""
        self.root = self.app_folder = folder
        self.stack = stack
        self.client = client
        self.addresses = addresses
        self.code = []
        self.tests = []
        self.ids = {}
        """For each id in a sample's output, the one that this run gave."""
        self.env = {
            "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(Path.home()),
            "PWD": str(folder),
            "COLUMNS": "140",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # The others take seconds. tests/testing covers how it is found.
            "PYTEST_PLUGINS": "threadline_testing.plugin",
        }
        self._loaded = []
        self._tried = {}
        self._groups = []

    def redirected(self, text):
        """No sample reaches anything but our own servers."""
        for written, ours in self.addresses.items():
            text = text.replace(written, ours)
        ours = {each.partition("/")[0] for each in self.addresses.values()}
        strangers = set(ADDRESS.findall(text)) - ours
        assert not strangers, f"Nothing stands for {strangers}. Add a server in tests/docs/conftest.py."
        return text

    async def shell(self, command, *, input=""):
        """Gives the exit code and all output. The folder and variables carry over to the next command."""
        state, output = self.root / ".shell", self.root / ".output"
        curl = 'curl() { command curl -q --silent --show-error --fail-with-body "$@"; }'
        keep = f"trap 'code=$?; env -0 > {state}; exit $code' EXIT"
        output.unlink(missing_ok=True)
        with output.open("w") as file:
            process = await asyncio.create_subprocess_exec(
                *("bash", "-c", f"{curl}; {keep}; set -aeo pipefail\n{command}"),
                cwd=self.env["PWD"],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self._groups.append(process.pid)
        try:
            await asyncio.wait_for(process.communicate(input.encode()), SECONDS)
        except TimeoutError:
            raise AssertionError(f"{command} did not end. It said: {output.read_text()}") from None
        if not command.partition(" #")[0].rstrip().endswith("&"):
            self._groups.pop()
        self.env = dict(each.split("=", 1) for each in state.read_text().split("\0") if each)
        return process.returncode, output.read_text()

    async def must(self, command):
        code, output = await self.shell(command)
        assert code == 0, f"{command} gave {code}:\n{output}"
        return output

    def redirect_providers(self):
        """The secrets file is merged over whatever a sample says."""
        provider = self.addresses["127.0.0.1:8080"]
        secrets = "".join(f"{name}: {{base_url: 'http://{provider}/v1', api_key: docs}}\n" for name in PROVIDERS)
        (self.app_folder / "threadline.secrets.yaml").write_text(secrets)

    async def deploy(self, *services):
        """As `threadline dev` would, once it has seen the files change."""
        self.redirect_providers()
        folder = self.app_folder
        files = [folder / "app.py", folder / "threadline.yaml", *folder.glob("agent-cards/*")]
        if self._loaded != (found := [each.read_text() for each in files]):
            await self.stack.load(folder, config_changed=found[1:] != self._loaded[1:])
            self._loaded = found
        if any(each.memory for each in self.stack.project.agents.values()) or "ctx.memory" in found[0]:
            await self.stack.start("memory")
        await self.stack.start(*services)

    async def try_new_agents(self):
        """Each must complete a run in which its tools are called, with no step that fails."""
        await self.deploy()
        agents = self.stack.project.agents
        for listed in await self.client.agents():
            if (agent := agents.get(listed.name)) is None:
                continue
            shape = json.dumps([agent.instruction, agent.models, agent.toolbox_names], default=lambda _: None)
            if self._tried.get(agent.name) != shape:
                self._tried[agent.name] = shape
                await self._try(listed)

    async def _try(self, agent):
        schema = agent.input_schema or {}
        input = EVERYTHING if schema.get("type", "string") == "string" else example(schema)
        run = await self.client.run(agent.name, input, user="reader", wait=0)
        async with asyncio.timeout(SECONDS):
            while not run.has_ended:
                for item in run.waiting:
                    await self.client.answer(run.thread, item.id, approve=True)
                if "signal" in (run.waiting_for or ""):
                    return  # The page's next sample sends one.
                run = await self.client.get(run.thread, run.id, wait=0.2)
        assert run.status == "completed", f"{agent.name}: {run.error}"
        log = [entry.event async for entry in self.client.events(run.thread)]
        errors = [each.error for each in log if isinstance(each, events.StepFailed)]
        assert all(each.code == "cancelled" for each in errors), f"{agent.name}: {errors}"  # As a timeout's timer is.

    def close(self):
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
