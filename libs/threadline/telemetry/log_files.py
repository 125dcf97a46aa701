"""A replica's log as lines of JSON, in files of bounded size."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from threadline.errors import SetupError
from threadline.logs import Sink, as_json

MAX_FILE_BYTES = 10 * 1024 * 1024
OLD_FILES = 2
MAX_REPLICAS = 64


@contextmanager
def log_file(folder: Path, service: str) -> Iterator[Sink]:
    """Two processes cannot rotate one file. So each takes the first name that no live replica has locked."""
    for number in range(1, MAX_REPLICAS + 1):
        name = service if number == 1 else f"{service}-{number}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (folder / f".{name}.lock").open("w")
        except OSError as error:
            raise SetupError(f"Cannot write to THREADLINE_LOG_DIR, {folder}: {error.strerror}.") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            with closing(RotatingFileHandler(folder / f"{name}.log", "a", MAX_FILE_BYTES, OLD_FILES, "utf-8")) as file:
                yield lambda entry: _write(file, as_json(entry))
            return
    raise SetupError(f"{MAX_REPLICAS} replicas already log to {folder}. Give this one another THREADLINE_LOG_DIR.")


def _write(file: logging.Handler, line: str) -> None:
    """A full disk is reported on standard error, and raises nothing."""
    file.handle(logging.makeLogRecord({"msg": line}))
