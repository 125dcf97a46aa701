"""The provider's process, as the benchmark sees it."""

import http.client
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import msgspec

from benchmarks.provider import Tally
from threadline.errors import SetupError
from threadline_cli.stack.child import Child

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Model:
    url: str
    pid: int

    def tally(self) -> Tally:
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)) as connection:
            connection.request("GET", "/")
            return msgspec.json.decode(connection.getresponse().read(), type=Tally)


@contextmanager
def running_model() -> Iterator[Model]:
    child = Child([sys.executable, "-m", "benchmarks.provider"], cwd=ROOT, stdout=PIPE)
    try:
        assert child.output is not None
        with child.output:
            url = child.output.readline().decode().strip()
        if not url:
            raise SetupError("The provider did not start. Its error is above.")
        yield Model(url, child.pid)
    finally:
        child.kill()
