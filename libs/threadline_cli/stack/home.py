"""A stack's claim on its folders, and the file by which other commands find it."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from threadline.errors import SetupError
from threadline_cli.stack.locks import try_lock
from threadline_cli.stack.private_files import write_private

HOME = ".threadline"
STACK_FILE = "stack.json"


@contextmanager
def claim(directory: Path, data: Path) -> Iterator[None]:
    """Keeps other stacks from this data, and from this app's folder, whose stack file can name only one."""
    if not directory.is_dir():
        raise SetupError(
            f"{directory} is not a folder. Name the one with your app, or make one with `threadline init`."
        )
    with ExitStack() as locks:
        for folder in dict.fromkeys([data, (directory / HOME).resolve()]):
            try:
                if not folder.exists():
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    (folder / ".gitignore").write_text("*\n")
                if (lock := try_lock(folder / "dev.lock")) is None:
                    owner = (folder / "dev.lock").read_text()
                    raise SetupError(
                        f"Another `threadline dev` (pid {owner}) is already using {folder}. Use that one, or stop it."
                    )
                locks.enter_context(lock)
                (folder / "dev.lock").write_text(str(os.getpid()))
            except OSError as error:
                raise SetupError(f"Cannot write to {folder}: {error.strerror}. Use a folder of your own.") from None
        stack_file = directory / HOME / STACK_FILE
        stack_file.unlink(missing_ok=True)  # Left by a stack that was killed.
        locks.callback(stack_file.unlink, missing_ok=True)
        yield


def announce(directory: Path, **addresses: str) -> None:
    write_private(directory / HOME / STACK_FILE, json.dumps({**addresses, "pid": os.getpid()}, indent=2))
