"""The llm service as a process."""

from pathlib import Path

import structlog

from threadline.config import load_config
from threadline.open_files import SPARE_FILES, allow_open_files
from threadline.service import run_service
from threadline.settings import Settings
from threadline_llm.service import serve

log = structlog.get_logger()


def main(folder: Path, settings: Settings) -> None:
    config = load_config(folder)
    slots = _make_room_for(settings.slots)
    run_service("llm", lambda store: serve(store, config, slots=slots, drain=settings.drain_seconds), settings)


def _make_room_for(slots: int) -> int:
    """Each call holds a socket. Gives how many calls fit."""
    # Twice over, since one provider's idle connections stay open while calls go to another.
    wanted = 2 * slots + SPARE_FILES
    fitting = max(1, allow_open_files(wanted) - SPARE_FILES)
    if fitting < slots:
        log.warning("too few open files for THREADLINE_SLOTS; raise `ulimit -n`", slots=fitting, wanted=wanted)
    return min(slots, fitting)
