"""The MCP project's own servers, installed once into the user's cache.

They are used over stdio only, because server-everything's HTTP modes listen on every interface.
"""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
import pytest

VERSION = "2026.8.31"
INSTALL_SECONDS = 100


def published(name, *args, **entry):
    """The config entry for `@modelcontextprotocol/server-NAME`."""
    if shutil.which("npm") is None:
        pytest.skip("This server needs Node.js and npm.")
    package = f"@modelcontextprotocol/server-{name}"
    folder = platformdirs.user_cache_path("threadline-tests", ensure_exists=True) / f"server-{name}-{VERSION}"
    if not folder.exists():
        _install(package, folder)
    return {"command": "node", "args": [str(folder / "node_modules" / package / "dist" / "index.js"), *args], **entry}


def _install(package, folder):
    """Moved into place whole, so that an interrupted install is never taken for a finished one."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        command = ["npm", "install", "--prefix", draft, *options, f"{package}@{VERSION}"]
        subprocess.run(command, check=True, timeout=INSTALL_SECONDS)
        with suppress(OSError):  # Another test run got there first.
            draft.rename(folder)
    assert folder.exists()
