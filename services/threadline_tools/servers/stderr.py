"""The end of what a server wrote to its standard error, which is usually why it failed."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from threadline.config.redaction import redact

TAIL_CHARACTERS = 2000
KEPT_BYTES = 64 * 1024


class Stderr:
    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._kept = b""
        self._pipe: int | None = None

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The file to give the process. It is read as it is written, so a talkative server never blocks."""
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._pipe = reading
        loop.add_reader(reading, self._read)
        with os.fdopen(writing, "w") as file:
            try:
                yield file
            finally:
                self._read()
                self._pipe = None
                loop.remove_reader(reading)
                os.close(reading)

    def tail(self) -> str:
        """To put after an error's last sentence. Empty if the server wrote nothing."""
        self._read()
        kept = self._kept if len(self._kept) < KEPT_BYTES else self._kept[self._severed() :]
        text = redact(kept.decode(errors="replace"), self._secrets)[-TAIL_CHARACTERS:].strip()
        return f" Its stderr ended with:\n{text}" if text else ""

    def _severed(self) -> int:
        """How many of the first bytes may be the end of a secret, which would not be known without its beginning."""
        secrets = [secret.encode(errors="replace") for secret in self._secrets]
        endings = (secret[start:] for secret in secrets for start in range(len(secret)))
        return max((len(ending) for ending in endings if self._kept.startswith(ending)), default=0)

    def _read(self) -> None:
        if self._pipe is not None:
            with suppress(BlockingIOError):
                self._kept = (self._kept + os.read(self._pipe, KEPT_BYTES))[-KEPT_BYTES:]
