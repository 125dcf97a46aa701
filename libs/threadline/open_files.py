"""Room for a process's sockets. The usual limit on open files is 256 or 1,024."""

import resource
from contextlib import suppress

SPARE_FILES = 256


def allow_open_files(wanted: int) -> int:
    """Raise the limit as far towards `wanted` as is allowed. Gives how many of them may now be open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
