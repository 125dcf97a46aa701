"""The makers' own JavaScript clients, each in a Node process that a test gives commands to.

Their packages are installed on first use into Threadline's cache, and so is Node if the machine has none that will do.
"""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from functools import cache as once
from pathlib import Path

from threadline_cli.stack.programs import cache, conda

SCRIPTS = Path(__file__).parent / "node"
OLDEST_NODE = 20


@once
def node_folder():
    if (node := shutil.which("node")) and shutil.which("npm"):
        version = subprocess.check_output([node, "--version"], text=True)
        if int(version[1:].split(".")[0]) >= OLDEST_NODE:
            return Path(node).parent
    return conda.installed("nodejs-22", "nodejs=22") / "bin"


@once
def packages():
    def install(folder):
        for name in ("package.json", "package-lock.json"):
            shutil.copy(SCRIPTS / name, folder)
        path = f"PATH={node_folder()}{os.pathsep}{os.environ['PATH']}"
        command = ["env", path, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        cache.run_installer("install the tests' npm packages", command, folder)

    lock = hashlib.sha256((SCRIPTS / "package-lock.json").read_bytes()).hexdigest()[:12]
    return cache.installed(f"npm-{lock}", install) / "node_modules"


@asynccontextmanager
async def front_end(script, folder):
    """Gives `await command(name, **options)`, which fails if the client warned of anything."""
    shutil.copytree(SCRIPTS, folder)
    (folder / "node_modules").symlink_to(await asyncio.to_thread(packages))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "limit": 2**24}
    process = await asyncio.create_subprocess_exec(node_folder() / "node", folder / script, **pipes)

    async def command(name, **options):
        process.stdin.write(json.dumps([name, options]).encode() + b"\n")
        reply = json.loads(await asyncio.wait_for(process.stdout.readline(), 60))
        assert reply.pop("warnings") == []
        return reply

    try:
        yield command
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
