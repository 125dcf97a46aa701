import asyncio

import psycopg
import pytest
from psycopg.rows import dict_row

from tests.projector.histories import History
from tests.support.waiting import until
from threadline.core.events import FORMAT
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.erasure.wiping import wipe
from threadline.store.tombstones import Tombstone
from threadline_cli.stack.servers import NatsServer


class Tables:
    """Reads a namespace's tables as a person would, on a new connection each time."""

    def __init__(self, url, store):
        self.url, self.store = url, store

    def connect(self):
        options = f"-c jit=off -c search_path={self.store.subjects.namespace}"
        return psycopg.connect(self.url, autocommit=True, row_factory=dict_row, options=options)

    def rows(self, query):
        with self.connect() as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def column(self, query):
        return [next(iter(row.values())) for row in self.rows(query)]

    async def become(self, query, expected):
        def holds():
            try:
                return self.column(query) == expected
            except (psycopg.errors.UndefinedTable, psycopg.OperationalError):
                return False

        await until(lambda: asyncio.to_thread(holds))  # Connecting is slow, and the projector shares this loop.

    async def caught_up(self):
        last = await self.store.bus.last(self.store.subjects.LOG, self.store.subjects.every_log)
        await self.become(f"select sequence >= {last.sequence} from progress where stream = 'log'", [True])


@pytest.fixture
def tables(database_url, store):
    return Tables(database_url, store)


@pytest.fixture
def own_nats(tmp_path):
    with NatsServer(tmp_path / "nats") as server:
        yield server


async def finish_runs(store, *names):
    for name in names:
        await History(str(name)).start().reply().save(store)


async def bury(store, thread):
    """As an erasure does in the log."""
    address, stone = Address("default", thread), Tombstone(FORMAT, f"stone-{thread}", 0, "test")
    await store.bus.append(store.subjects.log(address), encode(stone))
    await wipe(store, address)
