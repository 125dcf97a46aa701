import os
import signal
import socket
import stat

import nats
import psycopg
import pytest
from nats.js.errors import APIError

from threadline.errors import SetupError
from threadline_cli.stack import servers
from threadline_cli.stack.servers import NatsServer, PostgresServer


async def test_nats_keeps_its_address_and_acknowledged_writes_through_sigkill(tmp_path):
    with NatsServer(tmp_path) as server:
        url = server.url
        async with await nats.connect(url) as connection:
            await connection.jetstream().add_stream(name="kept", subjects=["kept"])
            await connection.jetstream().publish("kept", b"hello")
        os.kill(server.pid, signal.SIGKILL)
        server.start()
        assert server.url == url
    with NatsServer(tmp_path):
        async with await nats.connect(url) as connection:
            assert (await connection.jetstream().get_last_msg("kept", "kept")).data == b"hello"


def test_nats_refuses_a_client_without_the_password(tmp_path):
    with NatsServer(tmp_path) as server, socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"CONNECT {}\r\nPING\r\n")
        assert b"Authorization Violation" in connection.makefile("rb").read()


async def test_nats_refuses_writes_beyond_its_store_size(tmp_path):
    with NatsServer(tmp_path, max_store_bytes=2**20) as server:
        async with await nats.connect(server.url) as connection:
            await connection.jetstream().add_stream(name="small", subjects=["small"])
            with pytest.raises(APIError, match=r"insufficient|exceeded"):
                for _ in range(20):
                    await connection.jetstream().publish("small", bytes(200_000))


@pytest.mark.cold
def test_postgres_keeps_its_address_and_commits_through_sigkill_in_a_private_folder(tmp_path):
    private = tmp_path / "only mine"
    private.mkdir(mode=0o700)
    with PostgresServer(private / "data") as server:
        url = server.url
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 'hello' AS word")
            os.kill(server.pid, signal.SIGKILL)
            server.start()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT word, current_setting('fsync') FROM kept").fetchall() == [("hello", "on")]
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(url, password="wrong")
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


def test_a_saved_port_that_is_now_taken_is_exchanged(tmp_path):
    with NatsServer(tmp_path) as first:
        pass
    with socket.create_server(("127.0.0.1", first.port)), NatsServer(tmp_path) as second:
        assert second.port != first.port
        assert second.password == first.password


def test_a_port_that_is_taken_while_the_server_starts_is_exchanged(tmp_path, monkeypatch):
    server = NatsServer(tmp_path)
    port, launch = server.port, server._launch
    with socket.socket() as rival:

        def launch_late(**options):
            if server.port == port:
                rival.bind(("127.0.0.1", port))
                rival.listen()
            return launch(**options)

        monkeypatch.setattr(server, "_launch", launch_late)
        with server:
            assert server.port != port


def test_a_server_that_cannot_start_says_why(tmp_path):
    with NatsServer(tmp_path) as server:
        pass
    with socket.create_server(("127.0.0.1", server.port)), pytest.raises(SetupError, match="address already in use"):
        server.start()


def test_two_servers_never_share_data(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "HANDOVER_SECONDS", 0)
    with NatsServer(tmp_path), pytest.raises(SetupError, match="Another nats is using"):
        NatsServer(tmp_path).start()


def test_the_test_database_is_empty_and_has_pgvector(database_url):
    with psycopg.connect(database_url) as connection:
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").fetchone() == (0,)
        connection.execute("CREATE EXTENSION vector")
