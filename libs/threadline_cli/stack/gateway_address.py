"""Where a local stack's gateway listens, and whether it is ready."""

import http.client
import json
from collections.abc import Container, Mapping
from contextlib import closing
from dataclasses import dataclass

from threadline.errors import SetupError
from threadline_cli.stack.ports import LOOPBACK, free_port, why_unusable

DEFAULT_PORT = 8700
ANSWER_SECONDS = 5
MAX_ANSWER_BYTES = 65536


@dataclass(frozen=True)
class GatewayAddress:
    host: str
    port: int

    @classmethod
    def choose(cls, port: int | None, env: Mapping[str, str]) -> "GatewayAddress":
        """`port`, else the one in the settings. Port 0 means a free one."""
        host = env.get("THREADLINE_HOST") or LOOPBACK
        text = str(port) if port is not None else env.get("THREADLINE_PORT") or str(DEFAULT_PORT)
        if not text.isdecimal() or int(text) > 65535:
            raise SetupError(f"{text!r} is not a port. Set --port or THREADLINE_PORT to a number from 0 to 65535.")
        address = cls(host, int(text) or free_port())
        if reason := why_unusable(address.port, host):
            raise SetupError(
                f"The gateway cannot listen on {host}:{address.port}: {reason}. "
                "Choose another port with --port N, or a free one with --port 0."
            )
        return address

    @property
    def url(self) -> str:
        host = self._reachable_host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def _reachable_host(self) -> str:
        return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)

    def why_not_ready(self, expected: Container[str]) -> str | None:
        """Unlike /readyz, which asks for what a run needs, this asks for NATS and all that is `expected`."""
        try:
            with closing(http.client.HTTPConnection(self._reachable_host, self.port, ANSWER_SECONDS)) as connection:
                connection.request("GET", "/readyz")
                readiness = json.loads(connection.getresponse().read(MAX_ANSWER_BYTES))
                down = [name for name, state in readiness["checks"].items() if state == "down"]
                awaited = [name for name in down if name in expected or name == "nats"]
        except (OSError, http.client.HTTPException, ValueError, KeyError):
            return "the gateway does not answer"
        return f"the gateway cannot reach {', '.join(awaited)}" if awaited else None
