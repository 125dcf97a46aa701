import socket
from importlib.metadata import version

import pytest

from tests.cli.command import threadline


@pytest.fixture
def dead_port():
    """Held, so that nothing else can listen on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_help_imports_nothing_heavy(tmp_path):
    done = threadline(tmp_path, "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pydantic", "nats", "rich", "structlog", "asyncio", "psycopg", "httpx", "msgspec"}


def test_version_is_that_of_the_package(tmp_path):
    done = threadline(tmp_path, "--version")
    assert (done.returncode, done.stdout) == (0, f"threadline {version('threadline')}\n")


def test_a_mistake_in_a_file_exits_2_with_one_plain_line(tmp_path, dead_port):
    (tmp_path / "threadline.yaml").write_text("\nagnets: {}\n")
    done = threadline(tmp_path, "serve", "agent", THREADLINE_NATS_URL=f"nats://127.0.0.1:{dead_port}")
    assert done.returncode == 2
    assert done.stderr == f"{tmp_path}/threadline.yaml, line 2: 'agnets' is not a known key. Did you mean 'agents'?\n"


def test_with_no_stack_a_command_says_how_to_start_one(tmp_path):
    done = threadline(tmp_path, "run", "support", "hello")
    assert done.returncode == 2
    assert "threadline dev" in done.stderr


def test_a_stack_that_does_not_answer_exits_5_without_its_password(tmp_path, dead_port):
    done = threadline(tmp_path, "status", THREADLINE_NATS_URL=f"nats://me:hunter2@127.0.0.1:{dead_port}")
    assert (done.returncode, done.stdout) == (5, "")
    assert done.stderr.startswith("Cannot reach NATS")
    assert "hunter2" not in done.stderr
