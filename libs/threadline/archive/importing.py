"""Taking an archive in. The whole file is checked, against the log too, before anything is written."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import IO

from threadline.archive import journals, threads
from threadline.archive.reading import JournalPart, Part, ThreadPart, UnreadablePart, parts
from threadline.archive.receipts import Imported, LeftOut
from threadline.bus.base import WrongSequenceError
from threadline.errors import ConflictError, ErasedError, StoreFullError
from threadline.past.adoption import Cause
from threadline.store import Store
from threadline.store.log import FencedError

AT_ONCE = 16
"""How many threads or journals are worked on together, and so are in memory."""

MAX_NAMED = 10
"""Conflicts in one error."""


class Import:
    """`file` must be able to seek. `name` is what errors call it."""

    def __init__(self, store: Store, file: IO[bytes], name: str, cause: Cause = "import") -> None:
        self._store = store
        self._file = file
        self._start = file.tell()
        self._name = name
        self._cause = cause
        self.conflicts: dict[int, str] = {}
        """Why a thread or journal cannot come in, by its first line."""
        self.erased: dict[int, str] = {}

    async def check(self) -> None:
        """Raises if the file is damaged."""
        await self._each(self._check)

    async def write(self) -> Imported:
        """All that `check` had nothing against."""
        subjects, refused = self._store.subjects, self.conflicts | self.erased
        receipt = Imported(left_out=[LeftOut(*each) for each in sorted(refused.items())])
        if not await self._store.bus.has_room(subjects.LOG):
            raise StoreFullError("The log is full, so nothing was changed. Make room, and try again.")

        async def copy(part: Part) -> None:
            if part.line in refused:
                return
            try:
                if isinstance(part, ThreadPart):
                    await threads.copy(self._store, part, self._cause, receipt)
                elif isinstance(part, JournalPart):
                    await journals.copy(self._store, part, self._name, receipt)
            except (FencedError, WrongSequenceError, ConflictError, ErasedError):
                raise ConflictError(
                    f"{self._name}, line {part.line}: Something else wrote to this thread or journal during the "
                    f"{self._cause}, which has stopped part-way. Run it again."
                ) from None

        await self._each(copy)
        receipt.paused.sort(key=lambda each: (each.tenant, each.thread))
        return receipt

    async def _check(self, part: Part) -> None:
        try:
            match part:
                case ThreadPart():
                    await threads.meet(self._store, part)
                case JournalPart():
                    await journals.meet(self._store, part, self._name)
                case UnreadablePart():
                    raise ConflictError(
                        f"{part.subject!r:.600} was damaged in the log that it came from: {part.reason}"
                    )
        except ConflictError as error:
            self.conflicts[part.line] = str(error)
        except ErasedError as error:
            self.erased[part.line] = str(error)

    async def _each(self, work: Callable[[Part], Awaitable[None]]) -> None:
        self._file.seek(self._start)
        rest = parts(self._file, self._name)
        # In a thread, so that a long stretch of decoding does not hold up the connection.
        while batch := await asyncio.to_thread(lambda: list(islice(rest, AT_ONCE))):
            for outcome in await asyncio.gather(*map(work, batch), return_exceptions=True):
                if outcome is not None:
                    raise outcome


async def import_archive(store: Store, file: IO[bytes], name: str, *, skip_conflicts: bool = False) -> Imported:
    """Safe to repeat. It starts no work: runs that had not ended, and schedules, come in paused."""
    await store.declare()
    importing = Import(store, file, name)
    await importing.check()
    if (refused := importing.conflicts | importing.erased) and not skip_conflicts:
        reasons = [f"{name}, line {line}: {reason}" for line, reason in sorted(refused.items())]
        raise refusal(reasons, "To import the rest, pass --skip-conflicts.")
    return await importing.write()


def refusal(reasons: list[str], advice: str) -> ConflictError:
    more = [f"And {len(reasons) - MAX_NAMED} more."] * (len(reasons) > MAX_NAMED)
    return ConflictError("\n".join([*reasons[:MAX_NAMED], *more, f"Nothing was changed. {advice}"]))
