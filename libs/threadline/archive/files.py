"""Archives on disk."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from threadline.errors import SetupError

Location = str | os.PathLike[str]


def opened(path: Location) -> IO[bytes]:
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file, or a copy if it is a pipe."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


@contextmanager
def replacing(path: Location) -> Iterator[IO[bytes]]:
    """A file that only its owner may read. It takes the place of an earlier one only once it is whole."""
    try:
        if Path(path).exists() and not Path(path).is_file():  # Such as a pipe, which must stay one.
            with Path(path).open("wb") as device:
                yield device
            return
        target = Path(path).resolve()
        handle, draft = tempfile.mkstemp(dir=target.parent, prefix=".threadline-", suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
                file.flush()
                os.fsync(handle)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
