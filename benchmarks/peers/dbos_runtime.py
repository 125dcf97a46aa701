"""DBOS, set up alike for both of its forms."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS

from benchmarks.peers.worker import Setup


@asynccontextmanager
async def launched(setup: Setup) -> AsyncIterator[None]:
    """Enter it once the workflows are declared."""
    DBOS(
        config={
            "name": "benchmark",
            "executor_id": setup.name,
            "system_database_url": setup.database_url,
            "sys_db_pool_size": setup.connections,
            "db_engine_kwargs": {"pool_pre_ping": False},  # Saves a round trip on every step.
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    try:
        yield
    finally:
        await asyncio.to_thread(DBOS.destroy)
