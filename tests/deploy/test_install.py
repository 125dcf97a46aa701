"""What a new user does: install it, then `init`, `dev` and `run` in an empty folder, far from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.dev_process import Dev, bare_environment
from threadline_cli.stack.environment import SERVICES

REPOSITORY = Path(__file__).parents[2]
PINS = ["--constraint", REPOSITORY / "constraints.txt"]
UV = [sys.executable, "-m", "uv"]


def run(*command, cwd):
    env = bare_environment() | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_a_wheel(python, folder):
    run(*UV, "build", "--out-dir", folder / "dist", REPOSITORY, cwd=folder)
    run(*UV, "pip", "install", "--python", python, *PINS, *folder.glob("dist/*.whl"), cwd=folder)


def install_from_git(python, folder):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("This copy of the source is not a git checkout.")
    run(sys.executable, "-m", "pip", "--python", python, "install", *PINS, f"git+{REPOSITORY.as_uri()}", cwd=folder)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Empty at first. The second way to install finds the dependencies there, but no Threadline."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


@pytest.mark.timeout(600)
@pytest.mark.parametrize("install", [install_a_wheel, install_from_git])
def test_a_fresh_install_runs_an_agent_in_an_empty_folder(install, venv, tmp_path):
    python, threadline, folder = venv / "bin" / "python", venv / "bin" / "threadline", tmp_path / "empty"
    folder.mkdir()
    run(*UV, "pip", "uninstall", "--python", python, "threadline", cwd=folder)
    assert not threadline.exists()
    install(python, tmp_path)
    # Compiled once here, and not by six services at the same time.
    run(python, "-c", "; ".join(f"import threadline_{name}.main" for name in SERVICES), cwd=folder)

    run(threadline, "init", cwd=folder)  # With no key, it chooses the model that repeats what it is told.
    with Dev(folder, program=[threadline]) as dev:
        dev.wait_ready()
        assert run(threadline, "run", "support", "Is anyone there?", cwd=folder) == "Is anyone there?\n"
