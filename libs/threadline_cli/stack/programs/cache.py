"""Where installed programs live, and the rule that each is installed once, whole, by one process."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

from threadline.errors import SetupError
from threadline_cli.stack.locks import try_lock

INSTALL_SECONDS = 900
LOCK_SECONDS = 3600  # Long enough to wait for another process that downloads a model.
ERROR_CHARACTERS = 1000


def directory() -> Path:
    if setting := os.environ.get("THREADLINE_CACHE_DIR"):
        return Path(setting).expanduser().absolute()
    # Postgres refuses to run as root, and the account that it runs as instead cannot see into root's home.
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("threadline")
    return platformdirs.user_cache_path("threadline")


def is_installed(name: str) -> bool:
    return (directory() / name / ".complete").exists()


def installed(name: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `install` fills unless it is complete already."""
    folder = directory() / name
    if is_installed(name):
        return folder
    try:
        directory().mkdir(parents=True, exist_ok=True)
        lock = try_lock(directory() / f"{name}.lock", wait=LOCK_SECONDS)
    except OSError as error:
        raise SetupError(
            f"Cannot write to the cache {directory()}: {error.strerror}. Set THREADLINE_CACHE_DIR to a folder of yours."
        ) from None
    if lock is None:
        raise SetupError(f"Another process has been installing {folder} for an hour. Stop it and try again.")
    with lock:
        if not is_installed(name):
            print(f"Installing {name} in {folder} (first use only)", file=sys.stderr)
            # Conda packages record their own path, so a folder is filled in place and marked, not renamed.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".complete").touch()
    return folder


def run_installer(purpose: str, command: Sequence[str | Path], cwd: Path | None = None) -> str:
    """Runs one step of an installation and returns what it printed."""
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=INSTALL_SECONDS, umask=0o022)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"Could not {purpose}: {error}") from None
    if done.returncode != 0:
        raise SetupError(f"Could not {purpose}: {done.stderr.strip()[-ERROR_CHARACTERS:]}")
    return done.stdout
