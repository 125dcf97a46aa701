"""Stands in for Postgres under the real projector. tests/projector holds the SQL to the same fold."""

import asyncio

from msgspec import structs

from threadline_projector.database import OvertakenError, Position
from threadline_projector.rows import Changes


class Tables:
    def __init__(self):
        self.rows = Changes()
        self.commits = []

    async def position(self):
        last = self.commits[-1] if self.commits else None
        return Position(log=last.sequence if last else 0, blobs=0, last_commit=last and last.data, halted=None)

    async def write_commits(self, after, commits, changes, problems):
        await asyncio.sleep(0.001)
        if after != (await self.position()).log:
            raise OvertakenError
        assert not problems
        self.commits += commits
        for table in ("threads", "runs", "steps", "waiting"):
            rows = getattr(self.rows, table)
            for key, change in getattr(changes, table).items():
                always = ("error", "waiting_for") if getattr(change, "status", None) else ()
                said = {
                    name: value for name, value in structs.asdict(change).items() if value is not None or name in always
                }
                rows[key] = structs.replace(rows.get(key, change), **said)
        self.rows.state_changes += changes.state_changes
        for key in changes.settled:
            self.rows.waiting.pop(key, None)
        await asyncio.sleep(0.001)
