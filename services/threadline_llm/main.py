"""The llm service as a process."""

import resource
from contextlib import suppress
from pathlib import Path

import structlog

from threadline.config import load_config
from threadline.service import run_service
from threadline.settings import Settings
from threadline_llm.service import serve

log = structlog.get_logger()

SPARE_FILES = 256


def main(folder: Path, settings: Settings) -> None:
    config = load_config(folder)
    slots = _make_room_for(settings.slots)
    run_service("llm", lambda store: serve(store, config, slots=slots, drain=settings.drain_seconds), settings)


def _make_room_for(slots: int) -> int:
    """Each call holds a socket, and the usual limit on open files is 256 or 1,024. Gives how many calls fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Twice over, since one provider's idle connections stay open while calls go to another.
    wanted = 2 * slots + SPARE_FILES
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return slots
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    fitting = max(1, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_FILES)
    if fitting < slots:
        log.warning("too few open files for THREADLINE_SLOTS; raise `ulimit -n`", slots=fitting, wanted=wanted)
    return min(slots, fitting)
