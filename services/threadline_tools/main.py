"""The tools service as a process."""

import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import structlog

from threadline.project import load_tools
from threadline.service import run_service
from threadline.settings import Settings
from threadline.store import Store
from threadline_tools.service import serve

log = structlog.get_logger()

EXIT_SECONDS = 5.0
"""How long the process may outlive its drain."""


def main(folder: Path, settings: Settings) -> None:
    project = load_tools(folder)

    @asynccontextmanager
    async def service(store: Store) -> AsyncIterator[list[str]]:
        async with serve(
            store,
            project.agents,
            project.config,
            toolboxes=project.toolboxes.values(),
            slots=settings.slots,
            drain=settings.drain_seconds,
        ) as names:
            yield names
        # Python waits for ever for a task that ignores cancellation, and for any thread that a tool started itself.
        deadline = threading.Timer(EXIT_SECONDS, _leave)
        deadline.daemon = True
        deadline.start()

    run_service("tools", service, settings)


def _leave() -> None:
    log.warning("exiting with a tool's work still running")
    os._exit(0)
