"""What is left after the faults, read from where it is kept."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from tests.support.waiting import until
from threadline.core.events import Event
from threadline.core.runs import Run, view
from threadline.core.thread import Thread
from threadline.store.log import decode_commit
from threadline.store.reading import scan
from threadline.store.subjects import address_of

SETTLE_SECONDS = 60
RUN_ROWS = "select run, thread, status, output, error ->> 'code', input_tokens, output_tokens from runs"


@dataclass(frozen=True)
class Evidence:
    orders: list
    accepted: list
    told: dict[str, Run]
    ledger: Counter
    log: list[tuple[int, str, bytes]]
    """Each commit's sequence, subject and bytes."""
    events: list[Event]
    runs: dict[str, Run]
    """By a fold from the first commit, with no cache or snapshot."""
    inbox: list[str]
    commit_rows: list[tuple[int, str, bytes]]
    run_rows: dict[str, tuple]
    output: list[tuple[str, str]]


async def collect(shop, store, orders, customers):
    async def query(sql):
        options = f"-c search_path={shop.stack.namespace}"
        async with await psycopg.AsyncConnection.connect(shop.stack.database_url, options=options) as database:
            return await (await database.execute(sql)).fetchall()

    async def has_settled():
        await asyncio.sleep(0.1)
        if await store.bus.last(store.subjects.INBOX, store.subjects.every_inbox):
            return False
        last = await store.bus.last(store.subjects.LOG, store.subjects.every_log)
        return await query("select sequence from progress where stream = 'log'") == [(last.sequence,)]

    with suppress(TimeoutError):  # The checks then say what is amiss.
        await until(has_settled, SETTLE_SECONDS)

    log = [stored async for stored in scan(store.bus, store.subjects.LOG, store.subjects.every_log, 0)]
    events, runs = await _fold(store, log)
    return Evidence(
        orders=orders,
        accepted=customers.accepted,
        told=customers.told,
        ledger=shop.ledger(),
        log=[(stored.sequence, stored.subject, stored.data) for stored in log],
        events=events,
        runs=runs,
        inbox=[each.subject async for each in scan(store.bus, store.subjects.INBOX, store.subjects.every_inbox, 0)],
        commit_rows=await query("select sequence, subject, data from commits order by sequence"),
        run_rows={run: tuple(row) for run, *row in await query(RUN_ROWS)},
        output=list(shop.output),
    )


async def _fold(store, log):
    threads, agents, events = {}, {}, []
    for stored in log:
        address = address_of(stored.subject)
        commit = await store.log.whole(address, decode_commit(stored.data))
        thread, agents[address] = threads.setdefault(address, Thread(address)), commit.agent
        for event in commit.events:
            thread.apply(event, commit.at)
        events += commit.events
    return events, {
        run.id: view(thread, agents[address], run)
        for address, thread in threads.items()
        for run in thread.runs.values()
    }
