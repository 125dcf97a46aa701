"""Finds the servers' programs: in the settings, else on PATH, else in the cache, installing them there if need be."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from threadline.errors import SetupError
from threadline_cli.stack.programs import cache, conda, debian, release

OLDEST_NATS = (2, 14)  # The first with the message schedules that timers rest on.
OLDEST_POSTGRES = (15, 0)
VERSION_SECONDS = 20


def nats_server() -> Path:
    """The `nats-server` executable."""
    if setting := os.environ.get("THREADLINE_NATS_SERVER"):
        program = Path(shutil.which(setting) or setting).absolute()
        _require(program, OLDEST_NATS, "THREADLINE_NATS_SERVER")
        return program
    if (found := shutil.which("nats-server")) and _version(Path(found)) >= OLDEST_NATS:
        return Path(found).absolute()
    return cache.installed("nats-server", _install_nats) / "nats-server"


def postgres_bin() -> Path:
    """The folder that holds `postgres` and `initdb`."""
    if setting := os.environ.get("THREADLINE_POSTGRES_BIN"):
        folder = Path(setting).absolute()
        for name in ("postgres", "initdb"):
            _require(folder / name, OLDEST_POSTGRES, "THREADLINE_POSTGRES_BIN")
        return folder
    if found := shutil.which("postgres"):
        folder = Path(found).resolve().parent
        if _version(folder / "initdb") >= OLDEST_POSTGRES and _has_pgvector(folder):
            return folder
    return conda.installed("postgres-18", "postgresql 18.*", "pgvector") / "bin"


def _install_nats(folder: Path) -> None:
    failures = []
    for install in [debian.install, release.install] if debian.is_this_system() else [release.install]:
        try:
            install(folder)
        except SetupError as error:
            failures.append(str(error))
            continue
        if _version(folder / "nats-server") >= OLDEST_NATS:
            return
        failures.append("The nats-server that was downloaded is too old, or does not run on this machine.")
    raise SetupError(
        "\n".join(failures) + f"\nCheck the network and try again, or install nats-server {_dotted(OLDEST_NATS)} "
        "or later yourself and set THREADLINE_NATS_SERVER to its path."
    )


def _require(program: Path, oldest: tuple[int, ...], setting: str) -> None:
    version = _version(program)
    if version < oldest:
        problem = f"is version {_dotted(version)}" if version else "is not a program that runs here"
        raise SetupError(
            f"{setting} leads to {program}, which {problem}. Point it at version {_dotted(oldest)} or later, "
            "or unset it to have one installed."
        )


def _version(program: Path) -> tuple[int, ...]:
    """Major and minor, or (), which sorts before every version, if the program does not run."""
    match = re.search(r"(\d+)(?:\.(\d+))?", _answer(program, "--version"))
    return (int(match[1]), int(match[2] or 0)) if match else ()


def _has_pgvector(folder: Path) -> bool:
    shared = _answer(folder / "pg_config", "--sharedir")
    return bool(shared) and Path(shared, "extension", "vector.control").exists()


def _answer(program: Path, flag: str) -> str:
    try:
        done = subprocess.run([program, flag], capture_output=True, text=True, check=True, timeout=VERSION_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
