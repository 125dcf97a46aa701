"""Putting new tables in the place of old ones, in one transaction.

Postgres ties a view, an index or a grant to a table's identity, and not to its name. So each is read as SQL before the
tables move, and said again afterwards. What cannot be said again is refused, and never dropped.
"""

from collections.abc import Sequence
from typing import Any

from psycopg import AsyncConnection, sql

from threadline.errors import ConflictError
from threadline.postgres.connections import rows_of

LOCK_MILLISECONDS = 500
"""Readers queue behind a lock that is waited for. This is also too short for one to be taken for a deadlock."""
VACUUM_MILLISECONDS = 3000

_RELATIONS = """
select relname, c.oid, relkind = 'v' from pg_class c join pg_namespace n on n.oid = relnamespace
where nspname = %s and relkind in ('r', 'p', 'v', 'm') order by c.oid
"""
_VIEWS_ON = """
select distinct ev_class from pg_depend join pg_rewrite r on r.oid = objid join pg_class v on v.oid = ev_class
where classid = 'pg_rewrite'::regclass and refobjid = any(%(old)s::oid[]) and relkind = 'v'
    and ev_class <> all(%(old)s::oid[])
"""
_OBSTACLES = """
select coalesce(pg_describe_object('pg_class'::regclass, r.ev_class, 0), pg_describe_object(classid, objid, 0))
from pg_depend
left join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
left join pg_constraint k on classid = 'pg_constraint'::regclass and k.oid = objid
left join pg_trigger t on classid = 'pg_trigger'::regclass and t.oid = objid
left join pg_attrdef a on classid = 'pg_attrdef'::regclass and a.oid = objid
left join pg_policy p on classid = 'pg_policy'::regclass and p.oid = objid
where deptype = 'n'
    and (refclassid = 'pg_class'::regclass and refobjid = any(%(old)s::oid[])
        or refclassid = 'pg_type'::regclass
            and refobjid in (select reltype from pg_class where oid = any(%(old)s::oid[])))
    and coalesce(r.ev_class, k.conrelid, t.tgrelid, a.adrelid, p.polrelid, objid) <> all(%(known)s::oid[])
    and not (%(whole)s and coalesce((pg_identify_object(classid, objid, 0)).schema = quote_ident(%(live)s), false))
union
select 'row security on ' || oid::regclass from pg_class
where oid = any(%(old)s::oid[]) and relrowsecurity and not %(whole)s
union
select pg_describe_object('pg_publication'::regclass, prpubid, 0) from pg_publication_rel
where prrelid = any(%(old)s::oid[])
order by 1
"""
_DEFINE_VIEWS = """
select format('create or replace view %%I.%%I %%s as %%s',
    case when nspname = %(staging)s then %(live)s else nspname end, relname,
    'with (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(c.oid))
from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = any(%(views)s::oid[]) order by c.oid
"""
_TRIGGERS = """
select relname, tgname, pg_get_triggerdef(t.oid, true) from pg_trigger t join pg_class c on c.oid = tgrelid
where tgrelid = any(%s::oid[]) and not tgisinternal
"""
_ADDED_INDEXES = """
select t.relname, i.relname, indisunique, substring(pg_get_indexdef(i.oid) from ' USING .*')
from pg_index join pg_class i on i.oid = indexrelid join pg_class t on t.oid = indrelid
where indrelid = any(%(old)s::oid[]) and indisvalid
    and to_regclass(format('%%I.%%I', %(staging)s::text, i.relname)) is null
"""
_RIGHTS = """
with granted as (
    select format('table %%I.%%I', %(live)s::text, relname) as object, '' as columns, relacl as acl
    from pg_class where oid = any(%(old)s::oid[])
    union all
    select format('table %%I.%%I', %(live)s::text, relname), format('(%%I)', attname), attacl
    from pg_attribute join pg_class c on c.oid = attrelid
    where attrelid = any(%(old)s::oid[]) and not attisdropped and exists (
        select from pg_attribute new
        where new.attrelid = to_regclass(format('%%I.%%I', %(staging)s::text, relname))
            and new.attname = pg_attribute.attname
    )
    union all
    select format('schema %%I', nspname), '', nspacl from pg_namespace where nspname = %(live)s and %(whole)s
)
select format('grant %%s %%s on %%s to %%s %%s', privilege_type, columns, object,
    case grantee when 0 then 'public' else grantee::regrole::text end,
    case when is_grantable then 'with grant option' end)
from granted, aclexplode(acl)
union all
select format('alter table %%I.%%I owner to %%s', %(live)s::text, relname, relowner::regrole)
from pg_class where oid = any(%(old)s::oid[])
union all
select format('alter schema %%I owner to %%s', nspname, nspowner::regrole)
from pg_namespace where nspname = %(live)s and %(whole)s
"""
_MISSING_FUNCTIONS = """
select format('alter routine %%s set schema %%I', p.oid::regprocedure, %(live)s::text)
from pg_proc p join pg_namespace n on n.oid = pronamespace
where nspname = %(staging)s and proname not in (
    select proname from pg_proc p join pg_namespace n on n.oid = pronamespace
    where nspname = %(live)s and p.oid <> all(%(gone)s::oid[])
)
"""
# These of ours take a row of an old table, so they go with it.
_FUNCTIONS_OF_ROWS = """
select p.oid from pg_proc p join pg_namespace n on n.oid = pronamespace
where nspname = %(live)s and proargtypes::oid[] && array(select reltype from pg_class where oid = any(%(old)s::oid[]))
    and proname in (select proname from pg_proc join pg_namespace n on n.oid = pronamespace where nspname = %(staging)s)
"""
_MEMORY = ("memories", "memory_scopes", "memory_words", "memory_writes")


class Swap:
    """`whole` replaces the schema itself. Else the tables are replaced within it, and whatever else it holds stays.

    That includes memory's tables, whose vectors were paid for, unless `memory` is set or one of them is missing.
    """

    def __init__(
        self, connection: AsyncConnection, live: str, staging: str, *, whole: bool, memory: bool = False
    ) -> None:
        self._connection = connection
        self._live = live
        self._staging = staging
        self._whole = whole
        self._memory = memory

    async def check(self) -> None:
        await self._look()
        known = [*self._old.values(), *self._views_on_old, *await self._column(_FUNCTIONS_OF_ROWS)]
        if obstacles := await self._column(_OBSTACLES, known=known):
            raise ConflictError(
                f"Nothing was changed, since these cannot be moved to new tables: {'; '.join(obstacles)}. "
                "Drop them, rebuild, and create them again."
            )

    async def copy_indexes(self) -> None:
        """Those that users have added. A projection's are in its SQL."""
        await self._look()
        if not self._whole:
            names = self._names() | {"old": self._replaced}
            for table, name, is_unique, rest in await rows_of(self._connection, _ADDED_INDEXES, names):
                create = "create unique index {} on {}" if is_unique else "create index {} on {}"
                start = sql.SQL(create).format(sql.Identifier(name), sql.Identifier(self._staging, table))
                await self._connection.execute(start.as_bytes(self._connection) + rest.encode())

    async def analyze(self) -> None:
        """So that the first queries are planned well."""
        await self._look()
        for name in self._new:
            await self._say("analyze {}", sql.Identifier(self._staging, name))

    async def lock(self) -> None:
        """Raises `QueryCanceled` if the tables are in use for too long."""
        await self._look()
        names = (
            "select oid::regclass::text from pg_class where oid = any(%(ids)s::oid[]) and relkind <> 'm' order by oid"
        )
        tables = await self._column(names, ids=list(self._old.values()))
        others = await self._column(names, ids=[*self._views_on_old, *self._kept_views])
        # The first holds up no reader or writer, and may last long enough for Postgres to call off an autovacuum.
        for locked, mode, limit in (
            (tables, "share update exclusive", VACUUM_MILLISECONDS),
            (others + tables, "access exclusive", LOCK_MILLISECONDS),
        ):
            if locked:
                await self._say("set local statement_timeout = {}", limit)
                await self._connection.execute(f"lock {', '.join(locked)} in {mode} mode".encode())
        await self._say("set local statement_timeout = 0; set local lock_timeout = {}", LOCK_MILLISECONDS)

    async def exchange(self) -> None:
        """In the transaction that holds the locks."""
        await self.check()
        await self.copy_indexes()
        live, staging, aside = map(sql.Identifier, (self._live, self._staging, f"{self._staging} old"))
        views = await self._column(_DEFINE_VIEWS, views=self._views_on_old)
        replaced = self._replaced
        rights = await self._column(_RIGHTS, old=replaced)
        if self._whole:
            await self._say("alter schema {} rename to {}; alter schema {} rename to {}", live, aside, staging, live)
            await self._run([*views, *rights])
            await self._say("drop schema {} cascade", aside)
            return

        triggers = {(table, name): text for table, name, text in await rows_of(self._connection, _TRIGGERS, [replaced])}
        await self._say("set local search_path = {}", staging)
        views = await self._column(_DEFINE_VIEWS, views=self._new_views) + views
        for table, name, text in await rows_of(self._connection, _TRIGGERS, [list(self._new.values())]):
            triggers[table, name] = text  # It would otherwise go on calling the function that was made beside it.
            await self._say("drop trigger {} on {}", sql.Identifier(name), sql.Identifier(table))
        await self._say("set local search_path = {}; create schema {}", live, aside)
        for name in self._old:
            await self._say("alter table {} set schema {}", sql.Identifier(self._live, name), aside)
        for name in self._new:
            await self._say("alter table {} set schema {}", sql.Identifier(self._staging, name), live)
        await self._run(await self._column(_MISSING_FUNCTIONS, gone=await self._column(_FUNCTIONS_OF_ROWS)))
        await self._run([*views, *triggers.values(), *rights])
        await self._say("drop schema {}, {} cascade", aside, staging)

    async def clear_damaged_memory(self) -> None:
        """The scopes that have lost rows, which the memory service then fills again from the log."""
        await self._look()
        if _MEMORY[0] not in self._new:
            await self._say(
                "delete from memory_scopes s where size <> (select count(*) from memories where scope = s.scope)"
            )

    async def _look(self) -> None:
        await self._say("set search_path = {}", sql.Identifier(self._live))
        live, staged = [await rows_of(self._connection, _RELATIONS, [each]) for each in (self._live, self._staging)]
        held = {name: oid for name, oid, _ in live}
        self._new_views: list[int] = []
        self._kept_views: list[int] = []
        if self._whole:
            self._old, self._new = held, {name: oid for name, oid, _ in staged}
        else:
            keeps_memory = not self._memory and held.keys() >= set(_MEMORY)
            kept = _MEMORY if keeps_memory else ()
            self._new = {name: oid for name, oid, is_view in staged if not is_view and name not in kept}
            vectors = [] if keeps_memory else [name for name in held if name.startswith("memory_vectors_")]
            self._old = {name: oid for name, oid in held.items() if name in self._new or name in vectors}
            self._new_views = [oid for _, oid, is_view in staged if is_view]
            self._kept_views = [held[name] for name, _, is_view in staged if is_view and name in held]
        self._replaced = [oid for name, oid in self._old.items() if name in self._new]
        self._views_on_old = await self._column(_VIEWS_ON)

    def _names(self) -> dict[str, Any]:
        return {"live": self._live, "staging": self._staging, "whole": self._whole, "old": list(self._old.values())}

    async def _column(self, query: str, **more: Any) -> list[Any]:
        return [value for (value,) in await rows_of(self._connection, query, self._names() | more)]

    async def _say(self, statement: str, *parts: Any) -> None:
        await self._connection.execute(sql.SQL(statement).format(*parts))

    async def _run(self, statements: Sequence[str]) -> None:
        """What Postgres itself has written, with its names quoted."""
        if statements:
            await self._connection.execute(";\n".join(statements).encode())
