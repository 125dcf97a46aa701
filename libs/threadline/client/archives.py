"""Taking data out as an archive, and bringing it in."""

import os
from collections.abc import AsyncGenerator
from typing import IO

from threadline.archive import export_all, export_thread
from threadline.archive.files import Location, opened, seekable
from threadline.archive.importing import import_archive
from threadline.archive.receipts import Imported
from threadline.client.runs import Runs


class Archiving(Runs):
    async def export(self, thread: str) -> AsyncGenerator[bytes, None]:
        """The lines of an archive of the thread and its children, each with its newline."""
        async for line in export_thread(self.store, self._address(thread)):
            yield line

    async def export_all(self) -> AsyncGenerator[bytes, None]:
        """The same for everything in the log, of every tenant."""
        async for line in export_all(self.store):
            yield line

    async def import_archive(self, file: Location | IO[bytes], *, skip_conflicts: bool = False) -> Imported:
        """Check the whole archive, and then copy what is new into the tenants that it names. It starts no work."""
        if isinstance(file, str | os.PathLike):
            with opened(file) as source:
                return await self.import_archive(source, skip_conflicts=skip_conflicts)
        with seekable(file) as source:
            name = str(getattr(file, "name", "The archive"))
            return await import_archive(self.store, source, name, skip_conflicts=skip_conflicts)
