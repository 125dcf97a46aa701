"""What a new user does: install it, then `init`, `dev` and `run` in an empty folder, far from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.dev_process import Dev, bare_environment

REPOSITORY = Path(__file__).parents[2]
PINS = ["--constraint", REPOSITORY / "constraints.txt"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=bare_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_a_wheel(python, folder):
    uv = [sys.executable, "-m", "uv"]
    run(*uv, "build", "--out-dir", folder / "dist", REPOSITORY, cwd=folder)
    run(*uv, "pip", "install", "--python", python, *PINS, *folder.glob("dist/*.whl"), cwd=folder)


def install_from_git(python, folder):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("This copy of the source is not a git checkout.")
    run(python, "-m", "pip", "install", *PINS, f"git+{REPOSITORY.as_uri()}", cwd=folder)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("install", [install_a_wheel, install_from_git])
def test_a_fresh_install_runs_an_agent_in_an_empty_folder(install, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    install(tmp_path / "venv" / "bin" / "python", tmp_path)
    threadline, folder = tmp_path / "venv" / "bin" / "threadline", tmp_path / "empty"
    folder.mkdir()

    run(threadline, "init", cwd=folder)  # With no key, it chooses the model that repeats what it is told.
    with Dev(folder, program=[threadline]) as dev:
        dev.wait_ready()
        assert run(threadline, "run", "support", "Is anyone there?", cwd=folder) == "Is anyone there?\n"
