"""Real servers for every test: in containers where a Docker engine answers, else as local programs."""

import re
import secrets
import shutil
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from threadline_cli.stack.servers import NatsServer, PostgresServer

pytest_plugins = ["tests.support.fixtures", "tests.support.speed"]

REPOSITORY = Path(__file__).parent.parent


def deployed_image(file, name):
    """Tests run on the images that are deployed."""
    return re.search(rf"(?:FROM|image:) ({name}:\S+)", (REPOSITORY / file).read_text())[1]


def config_with_one_user(folder, password):
    """The deployed server, but for its users, who are bound to one namespace. tests/deploy tests those."""
    shutil.copy(REPOSITORY / "deploy" / "nats.conf", folder)
    (folder / "nats-users.conf").write_text(f'authorization {{ user: threadline, password: "{password}" }}')
    return folder


@pytest.fixture(scope="session")
def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="module")
def nats_url(docker_answers, tmp_path_factory, request):
    """Tests keep apart by namespace. A local server slows as streams pile up, so each file has its own."""
    if docker_answers:
        yield request.getfixturevalue("nats_container_url")
        return
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        yield server.url
        server.kill()
    shutil.rmtree(server.data_dir)


@pytest.fixture(scope="session")
def nats_container_url(tmp_path_factory):
    from testcontainers.community.nats import NatsContainer

    password = secrets.token_hex(24)
    container = NatsContainer(deployed_image("deploy/Dockerfile", "nats"))
    container.with_volume_mapping(config_with_one_user(tmp_path_factory.mktemp("nats"), password), "/threadline")
    with container.with_command("--config /threadline/nats.conf"):
        yield container.nats_uri().replace("://", f"://threadline:{password}@")


@pytest.fixture(scope="session")
def postgres_url(docker_answers, tmp_path_factory):
    """One server for the whole run, as its superuser. Most tests want `database_url`."""
    if not docker_answers:
        with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
            yield server.url
        return

    from testcontainers.community.postgres import PostgresContainer

    image = deployed_image("docker-compose.yml", "pgvector/pgvector")
    with PostgresContainer(image, password=secrets.token_hex(24), driver=None) as container:
        yield container.get_connection_url()


@pytest.fixture
def database_url(postgres_url):
    """An empty database for this test alone."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield urlsplit(postgres_url)._replace(path=f"/{name}").geturl()
        admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
