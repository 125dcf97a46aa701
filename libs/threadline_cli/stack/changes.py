"""Notices edits to an app's files.

It polls. The system's watches cover a folder whole, and this one holds the stack's data, which changes with every
commit, and often a virtual environment, which can use up the user's quota of watches.
"""

import contextlib
import importlib.util
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from threadline.config.sources import card_files, config_files

SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
TEST = re.compile(r"(test_.*|conftest)\.py")
MAX_FILES = 5000
MAX_FOLDERS = 2000


class Changes:
    def __init__(self, directory: Path, data: Path) -> None:
        self._directory = directory
        self._data = data
        self._reported = self._latest = self._look()

    def poll(self) -> list[Path]:
        """The files that changed, once they have stayed the same for two polls: an editor saves in several steps."""
        previous, self._latest = self._latest, self._look()
        if self._latest != previous:
            return []
        changed = sorted({path for path, _ in self._latest.items() ^ self._reported.items()})
        self._reported = self._latest
        for path in changed:
            # Python trusts its bytecode if the source has the same size and was saved within the same second.
            with contextlib.suppress(OSError):
                if path.suffix == ".py":
                    Path(importlib.util.cache_from_source(str(path))).unlink()
        return changed

    def _look(self) -> dict[Path, tuple[int, int]]:
        versions = {}
        for path in itertools.islice(self._files(), MAX_FILES):
            with contextlib.suppress(OSError):
                status = path.stat()
                versions[path] = (status.st_mtime_ns, status.st_size)
        return versions

    def _files(self) -> Iterator[Path]:
        with contextlib.suppress(OSError):
            yield from config_files(self._directory)
            yield from card_files(self._directory)
        for parent, folders, files in itertools.islice(os.walk(self._directory), MAX_FOLDERS):
            folders[:] = sorted(name for name in folders if self._may_hold_code(Path(parent, name)))
            for name in files:
                if name == ".env" or (name.endswith(".py") and not name.startswith(".") and not TEST.fullmatch(name)):
                    yield Path(parent, name)

    def _may_hold_code(self, folder: Path) -> bool:
        return not (folder.name.startswith(".") or folder.name in SKIPPED_FOLDERS or folder == self._data)
