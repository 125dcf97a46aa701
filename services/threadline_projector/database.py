"""The projector's connection to Postgres, and everything that it says there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, NamedTuple, Self

import psycopg
from msgspec import Struct
from psycopg import AsyncConnection
from psycopg.types.json import Json, Jsonb

from threadline.bus import Stored
from threadline.core.values import encode
from threadline.errors import SetupError, ThreadlineError, UnavailableError
from threadline.postgres.connections import connect, without_nul
from threadline_projector.rows import Changes
from threadline_projector.schema import VERSION, check_version, migrate

# The SQLSTATE classes that blame the data: cardinality, bad value, constraint, and over a limit.
_DATA_FAULTS = ("21", "22", "23", "54")

_WRITE_COMMITS = files("threadline_projector").joinpath("write_commits.sql").read_bytes()
_WRITE_BLOBS = files("threadline_projector").joinpath("write_blobs.sql").read_bytes()
_POSITION = """
select log.sequence, commits.data, blobs.sequence, log.halted, (select max(version) from migrations)
from progress log
join progress blobs on blobs.stream = 'blobs'
left join commits on commits.sequence = log.sequence
where log.stream = 'log'
"""


class UnfitError(Exception):
    """Postgres will never take these rows."""


class OvertakenError(Exception):
    """The stored position is not the one that the batch follows, so nothing was written."""


class Position(NamedTuple):
    log: int
    last_commit: bytes | None
    blobs: int
    halted: str | None


class Problem(Struct):
    """Why a commit is missing from the tables, or differs there."""

    sequence: int
    tenant: str
    thread: str
    code: str
    detail: str


@contextmanager
def explained() -> Iterator[None]:
    """For a command, which ends at the first error."""
    try:
        yield
    except psycopg.Error as error:
        said = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg.OperationalError):
            raise UnavailableError(f"Postgres does not answer ({said}). Try again when it is back.") from None
        raise ThreadlineError(f"Postgres refused: {said}.") from None


class Database:
    def __init__(self, connection: AsyncConnection, schema: str) -> None:
        self._connection = connection
        self._schema = schema

    @classmethod
    async def open(cls, conninfo: str, schema: str) -> Self:
        """Connect, and create or upgrade the tables."""
        connection = await connect(conninfo, schema)
        try:
            await connection.execute("set plan_cache_mode = force_generic_plan")
            await migrate(connection, schema)
        except BaseException:
            await connection.close()
            raise
        return cls(connection, schema)

    async def close(self) -> None:
        await self._connection.close()

    async def position(self) -> Position:
        row = await (await self._connection.execute(_POSITION, binary=True)).fetchone()
        if row is None:
            raise SetupError("The table progress has lost its rows. Run `threadline rebuild`.")
        *position, version = row
        check_version(version, self._schema)
        return Position(*position)

    async def set_halted(self, reason: str | None) -> None:
        await self._connection.execute("update progress set halted = %s where stream = 'log'", [reason])

    async def write_blobs(self, after: int, pieces: Sequence[Stored]) -> None:
        await self._write(_WRITE_BLOBS, after, pieces, {})

    async def write_commits(
        self, after: int, commits: Sequence[Stored], changes: Changes, problems: Sequence[Problem]
    ) -> None:
        rows = {
            "problems": Jsonb(problems, _as_json),
            "threads": Jsonb(list(changes.threads.values()), _as_json),
            "runs": Json(list(changes.runs.values()), _as_json),
            "steps": Jsonb(list(changes.steps.values()), _as_json),
            "waiting": Jsonb(list(changes.waiting.values()), _as_json),
            "edits": Jsonb(changes.edits, _as_json),
            "summaries": Jsonb(changes.summaries, _as_json),
            "state_changes": Jsonb(changes.state_changes, _as_json),
            "conflicts": Jsonb(changes.conflicts, _as_json),
            "settled": Jsonb(changes.settled, _as_json),
        }
        try:
            await self._write(_WRITE_COMMITS, after, commits, rows)
        except RecursionError:
            raise UnfitError("a value nests too deeply") from None
        except psycopg.Error as error:
            if error.sqlstate and error.sqlstate.startswith(_DATA_FAULTS):
                raise UnfitError(error.diag.message_primary) from None
            raise

    async def _write(self, statement: bytes, after: int, messages: Sequence[Stored], rows: dict[str, Any]) -> None:
        parameters = {
            "version": VERSION,
            "after": after,
            "through": messages[-1].sequence,
            # As an array's text, which is several times cheaper than psycopg's search for the integers' type.
            "sequences": "{" + ",".join([str(message.sequence) for message in messages]) + "}",
            # A subject is percent-encoded, so this names the same thread.
            "subjects": [message.subject.replace("\0", "%00") for message in messages],
            "data": [message.data for message in messages],
        }
        cursor = await self._connection.execute(statement, parameters | rows, prepare=True)
        if not cursor.rowcount:
            raise OvertakenError


def _as_json(value: object) -> bytes:
    return without_nul(encode(value))
