"""Where the tests keep their files. In memory, a server's syncs cost nothing, and a killed server loses no more."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

MEMORY = Path("/dev/shm")
ROOM_BYTES = 4 * 2**30


@contextmanager
def temporary_files_in_memory():
    """Unless TMPDIR names a place, or there is too little room, or programs may not run there, as in Docker."""
    if "TMPDIR" in os.environ or not _is_fit(MEMORY):
        yield
        return
    with patch.dict(os.environ, TMPDIR=str(MEMORY)), patch.object(tempfile, "tempdir", None):
        yield


def _is_fit(folder):
    return (
        os.access(folder, os.W_OK)
        and not os.statvfs(folder).f_flag & os.ST_NOEXEC
        and shutil.disk_usage(folder).free >= ROOM_BYTES
    )
