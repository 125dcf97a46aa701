"""File locks. The system frees one when its last holder dies, so none is ever stale."""

import fcntl
from pathlib import Path
from typing import BinaryIO

from threadline_cli.stack.waiting import wait_until


def try_lock(path: Path, wait: float = 0) -> BinaryIO | None:
    """An open file that holds the lock until it is closed, or None if others held it for `wait` seconds."""
    file = path.open("ab")

    def take() -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    if wait_until(take, wait):
        return file
    file.close()
    return None
