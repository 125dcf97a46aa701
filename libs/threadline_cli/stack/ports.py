"""Ports for the local stack to listen on."""

import random
import socket

from threadline.errors import SetupError

LOOPBACK = "127.0.0.1"
# Below the range that the system hands to outgoing connections, one of which could otherwise take a server's port
# in the moment that it is down.
CANDIDATES = range(15000, 32000)
TRIES = 100


def why_unusable(port: int, host: str = LOOPBACK) -> str | None:
    """The system's reason why nothing can listen there, or None if something can."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            return error.strerror or str(error)
    return None


def free_port() -> int:
    for port in random.SystemRandom().sample(CANDIDATES, TRIES):
        if not why_unusable(port):
            return port
    raise SetupError(f"Found no free port on {LOOPBACK} in {TRIES} tries. Check that the loopback interface is up.")
