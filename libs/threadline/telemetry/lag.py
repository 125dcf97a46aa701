"""How far the tables are behind the log, as gauges."""

from threadline.postgres.tables import Tables, end_of_log
from threadline.store import Store
from threadline.telemetry.meters import Polled


def lag_gauges(store: Store, tables: Tables) -> list[Polled]:
    bus, subjects = store.bus, store.subjects

    async def commits() -> float:
        position = (await tables.progress()).sequence
        return max(0, await end_of_log(store) - position)

    async def seconds() -> float:
        oldest = await bus.next(subjects.LOG, subjects.every_log, (await tables.progress()).sequence)
        at = await bus.stored_at(subjects.LOG, oldest.sequence) if oldest else None
        return 0 if at is None else max(0, bus.now() - at)

    async def halted() -> float:
        return 1 if (await tables.progress()).halted else 0

    return [
        Polled("threadline_projector_lag_commits", "Commits that are not in Postgres yet.", commits),
        Polled("threadline_projector_lag_seconds", "The age of the oldest of them.", seconds),
        Polled("threadline_projector_halted", "1 if the log was lost or replaced. The lag then says nothing.", halted),
    ]
