import socket

import pytest


@pytest.fixture
def untouched_url():
    """A loopback address of this test's own, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
