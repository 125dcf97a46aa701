"""The direct transport, against a server that says exactly these bytes."""

import asyncio
import socket
import ssl
import subprocess

import httpx
import pytest
import uvloop

from tests.support.waiting import until
from threadline_llm import transport
from threadline_llm.transport import DirectTransport

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"


class Server:
    def __init__(self):
        self.requests, self.connections, self.hangups = [], 0, 0

    async def start(self, reply, *, hang_up=False, tls=None):
        async def serve(reader, writer):
            self.connections += 1
            try:
                while not (hang_up and self.requests and writer.is_closing()):
                    self.requests.append(await reader.readuntil(b"\r\n\r\nbody"))
                    writer.write(reply)
                    if hang_up:
                        writer.close()
            except (asyncio.IncompleteReadError, OSError):
                self.hangups += 1
                writer.close()

        self.listener = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
        port = self.listener.sockets[0].getsockname()[1]
        self.url = httpx.URL(f"{'https' if tls else 'http'}://127.0.0.1:{port}/v1/x?a=1")
        self.transport = DirectTransport(self.url, 10)

    async def post(self, **headers):
        request = httpx.Request("POST", self.url, headers=headers, stream=httpx.ByteStream(b"body"))
        request.read()
        return await self.transport.handle_async_request(request)

    async def read(self):
        return await (await self.post()).aread()


@pytest.fixture
async def server():
    yield (server := Server())
    await server.transport.aclose()
    server.listener.close()


@pytest.mark.parametrize(
    ("reply", "hang_up", "connections"),
    [
        (HELLO, False, 1),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + HELLO, False, 1),
        (OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello", False, 2),
        (b"HTTP/1.0 200 OK\r\n\r\nhello", True, 2),
    ],
)
async def test_every_framing_is_read_and_a_connection_is_reused_only_if_it_may_be(server, reply, hang_up, connections):
    await server.start(reply, hang_up=hang_up)
    assert [await server.read(), await server.read(), server.connections] == [b"hello", b"hello", connections]
    assert (
        server.requests[0]
        == b"POST /v1/x?a=1 HTTP/1.1\r\nHost: %b\r\nContent-Length: 4\r\n\r\nbody" % server.url.netloc
    )


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n",
        HELLO[:-1],
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n",
        OK + b"A: b\r\n" * 100_000,
    ],
    ids=["nothing", "not HTTP", "short", "no last chunk", "endless head"],
)
async def test_a_broken_response_is_an_error_and_never_a_short_body(server, reply):
    await server.start(reply, hang_up=True)
    with pytest.raises(httpx.TransportError):
        await server.read()


async def test_a_body_far_larger_than_the_buffer_arrives_whole(server):
    await server.start(OK + b"Content-Length: 9000000\r\n\r\n" + bytes(9_000_000))
    assert [len(await server.read()) for _ in range(2)] == [9_000_000] * 2


async def test_leaving_a_response_early_hangs_up(server):
    await server.start(HELLO[:-1])
    await (await server.post()).aclose()
    await until(lambda: server.hangups)


async def test_an_idle_connection_is_closed_though_no_call_follows(server, monkeypatch):
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0.05)
    await server.start(HELLO)
    await server.read()
    await until(lambda: server.hangups == 1, timeout=5)
    await asyncio.gather(server.read(), server.read())
    await until(lambda: server.hangups == 3, timeout=5)


@pytest.mark.parametrize("kind", [asyncio.SelectorEventLoop, uvloop.Loop])
def test_a_host_whose_first_address_is_dead_is_reached_at_its_second(kind):
    addresses = []

    class Loop(kind):
        async def getaddrinfo(self, host, *args, **options):
            if host != "localhost":
                return await super().getaddrinfo(host, *args, **options)
            return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", each) for each in addresses]

    async def call(dead):
        await (server := Server()).start(HELLO)
        addresses.extend([dead, ("127.0.0.1", server.url.port)])
        server.transport = DirectTransport(server.url.copy_with(host="localhost", port=dead[1]), 3)
        try:
            return await server.read()
        finally:
            await server.transport.aclose()
            server.listener.close()

    # A listener whose backlog is full neither accepts a connection nor refuses it.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
        asyncio.Runner(loop_factory=Loop) as runner,
    ):
        assert runner.run(call(full.getsockname())) == b"hello"


async def test_a_header_cannot_smuggle_another(server):
    await server.start(HELLO)
    with pytest.raises(httpx.LocalProtocolError):
        await server.post(key="a\r\nHost: elsewhere")


@pytest.mark.parametrize(("name", "is_trusted", "works"), [("1", True, True), ("1", False, False), ("2", True, False)])
async def test_tls_needs_a_trusted_certificate_for_that_host(server, tmp_path, monkeypatch, name, is_trusted, works):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.{name}"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(transport, "_tls", transport._tls.__wrapped__)
    await server.start(HELLO, tls=tls)
    if works:
        assert await server.read() == b"hello"
    else:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await server.read()
