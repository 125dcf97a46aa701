"""The demo's stage as containers: a Compose project of its own, which is removed with its volumes at the end."""

import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
from dotenv import dotenv_values

from examples.demo.screen import DemoError
from threadline.config import CONFIG_FILE
from threadline.errors import SetupError
from threadline.store.subjects import DEFAULT_NAMESPACE

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
DOCKER_SECONDS = 1800
"""The first `up` builds the images."""
READ_METRICS = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9464/metrics').read().decode())"
DRIVING = 'threadline_slots_in_use{agent="support"} 1.0'

Docker = Callable[[Sequence[str], Mapping[str, str]], str]
"""Takes the arguments of `docker` and more variables, and gives what it printed."""


def run_docker(arguments: Sequence[str], settings: Mapping[str, str]) -> str:
    command, env = ["docker", *arguments], {**os.environ, **settings}
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=DOCKER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"Could not run Docker: {error}. Without --compose the demo needs none.") from None
    if done.returncode != 0:
        raise SetupError(f"`{' '.join(command)}` failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


@contextmanager
def containers(
    app: Path, log: Callable[[str], None], *, cluster: bool, docker: Docker = run_docker
) -> Iterator["Containers"]:
    """The folder above `app` must be private, and takes the passwords and the bank's files."""
    stage = Containers(app, cluster, docker)
    stage.compose("ps")  # So that a missing engine is told once, and not again by the clearing up.
    try:
        stage.up()
        yield stage
    except Exception:
        for line in stage.compose("logs", "--no-color", "--tail", "20").splitlines():
            log(line)
        raise
    finally:
        stage.compose("down", "--volumes", "--rmi", "local", "--timeout", "2")


class Containers:
    kill_command = "docker kill"
    namespace = DEFAULT_NAMESPACE

    def __init__(self, app: Path, cluster: bool, docker: Docker) -> None:
        self._docker = docker
        self._entrance = ("proxy", "8080") if cluster else ("gateway", "8700")
        self.description = (
            "Containers: three NATS nodes, Postgres, nginx, and two of each service."
            if cluster
            else "Containers: NATS, Postgres, two agent workers, and one of each other service."
        )
        self.bank = app.parent / "bank"
        self._settings = _prepare(app, self.bank)
        files = ["docker-compose.yml", *["deploy/compose.cluster.yml"] * cluster, "examples/demo/compose.yml"]
        self._project = ["--project-name", f"threadline-demo-{secrets.token_hex(3)}", "--env-file", os.devnull]
        self._project += [f"--file={REPOSITORY / file}" for file in files]

    def compose(self, *arguments: str) -> str:
        return self._run("compose", *self._project, *arguments)

    def up(self) -> None:
        self.compose("up", "--build", "--wait")
        self.nats_url = f"nats://client:{self._settings['NATS_CLIENT_PASSWORD']}@{self._address('nats', '4222')}"
        login = f"threadline:{self._settings['POSTGRES_PASSWORD']}"
        self.database_url = f"postgresql://{login}@{self._address('postgres', '5432')}/threadline"
        try:
            httpx.get(f"http://{self._address(*self._entrance)}/readyz", timeout=30, trust_env=False).raise_for_status()
        except httpx.HTTPError as error:
            raise DemoError(f"The containers are up, but the gateway is not ready: {error}") from None

    def workers(self) -> list[str]:
        return self.compose("ps", "--status", "running", "--format", "{{.Name}}", "agent").split()

    def owner(self) -> str:
        owners = [each for each in self.workers() if DRIVING in self._run("exec", each, "python", "-c", READ_METRICS)]
        if len(owners) != 1:
            raise DemoError(f"One worker was to drive the run, and {len(owners)} do.")
        return owners[0]

    def kill(self, worker: str) -> None:
        self._run("kill", worker)  # Docker does not restart a container that it was told to kill.
        self._exit_code = int(self._run("wait", worker))

    def died_of_sigkill(self, worker: str) -> bool:
        return self._exit_code == 128 + signal.SIGKILL

    def _address(self, service: str, port: str) -> str:
        return self.compose("port", service, port).strip()

    def _run(self, *arguments: str) -> str:
        return self._docker(arguments, self._settings)


def _prepare(app: Path, bank: Path) -> dict[str, str]:
    """Readies both folders for the containers' user, and gives the variables that the Compose files need."""
    shutil.copy(HERE / "scripted_model.py", app)
    (app / CONFIG_FILE).write_text("default_model: generic.scripted\n")
    for path in (app, *app.iterdir()):
        path.chmod(0o755)
    bank.mkdir()
    bank.chmod(0o777)
    subprocess.run([REPOSITORY / "deploy" / "passwords", passwords := app.parent / "passwords.env"], check=True)
    return {
        **{name: str(value) for name, value in dotenv_values(passwords).items()},
        "THREADLINE_API_KEY": secrets.token_hex(24),
        "THREADLINE_APP": str(app),
        "THREADLINE_PUBLISH": "127.0.0.1:",  # Any free port.
        "DEMO_BANK": str(bank),
    }
