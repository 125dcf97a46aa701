"""Waking a long thread whose commits lie far apart in a large log, when nothing is cached.

The commits are those of real runs, copied. Making a million of them by running agents would take too long.
"""

import asyncio
import math
import os
import time
from itertools import count
from pathlib import Path

from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import POLL_SECONDS, Rig, ask_jetstream, running_in, scratch_folder, unsynced
from benchmarks.task import Task, require
from threadline.bus import Stored
from threadline.core.commands import Cancel, Start
from threadline.core.thread import Address, Thread
from threadline.store import Store
from threadline.store.folds import Fold
from threadline.store.log import decode_commit
from threadline.store.snapshots import SNAPSHOT_EVERY, freeze
from threadline.store.subjects import DEFAULT_TENANT

AGENT = "idempotent"
RESULT_BYTES = 1000
NEIGHBOURS = 64
"""How many short runs are under way at any point of the log."""


async def measure(plan: Plan, report: Report) -> None:
    history = Task(calls=plan.thread_steps // 2, size=RESULT_BYTES)
    # One thread for each repeat, since waking a thread moves it on.
    threads = [Address(DEFAULT_TENANT, f"long-{number}") for number in range(plan.repeats)]
    to_commit, to_model = [], []
    with scratch_folder() as folder:
        # A projector would spend the whole measure catching up with the copies.
        async with running_in(folder, without=["projector"]) as rig:
            short = await _commits(rig.store, Address(DEFAULT_TENANT, (await rig.carry_out(Task())).thread))
            long = await _record_long_thread(rig, history)
        nats_folder = rig.stack.data / "nats"
        async with unsynced(nats_folder, rig.stack.nats_url) as store:
            await _fill(store, plan.log_commits, short, long, threads)
        for address in threads:
            _evict(nats_folder)
            async with running_in(folder, without=["projector"]) as rig:
                _evict(nats_folder)
                committed, asked = await _wake(rig, address, history)
                to_commit.append(1000 * committed)
                to_model.append(1000 * asked)

    about = f"Cold resume of {plan.thread_steps:,} steps among {plan.log_commits:,} commits"
    report.add(f"{about}: to the model request", "ms", to_model, Target("under", 250))
    report.add(f"{about}: to the first commit", "ms", to_commit)


async def _commits(store: Store, address: Address) -> list[Stored]:
    return [stored async for _, stored in store.log.read(address)]


async def _record_long_thread(rig: Rig, history: Task) -> list[Stored]:
    """It ends one commit short of its next snapshot, which is the most that a worker ever has to read."""
    address = Address(DEFAULT_TENANT, (await rig.carry_out(history)).thread)
    sent = 0
    while True:
        head = await rig.store.log.head(address)
        assert head is not None
        if head.commit.cursor < sent or head.commit.lease is not None:
            await asyncio.sleep(POLL_SECONDS)
        elif (head.commit.number + 1) % SNAPSHOT_EVERY:
            sent = await rig.store.inbox.send(address, AGENT, Cancel("no such run"))  # Commits one rejection.
        else:
            return await _commits(rig.store, address)


async def _fill(store: Store, total: int, short: list[Stored], long: list[Stored], threads: list[Address]) -> None:
    """Copy `long` to each of `threads`, evenly spaced among `total` commits of copies of `short`."""
    neighbours = (
        (store.subjects.log(Address(DEFAULT_TENANT, f"thread-{batch + lane:020x}")), stored.data)
        for batch in count(0, NEIGHBOURS)
        for stored in short
        for lane in range(NEIGHBOURS)
    )
    folds = [Fold(Thread(address)) for address in threads]
    for stored in long:
        for _ in range(math.ceil(total / len(long))):
            await store.bus.publish(*next(neighbours))
        commit = decode_commit(stored.data)
        for fold in folds:
            address = fold.thread.address
            # Waiting for this append also keeps the publishing above from outrunning the server.
            sequence = await store.bus.append(store.subjects.log(address), stored.data, expect=fold.sequence)
            fold.apply(commit, sequence, len(stored.data))
            if fold.number == len(long) - len(long) % SNAPSHOT_EVERY:
                await store.log.snapshots.save(address, freeze(fold))
    stored_count = (await ask_jetstream(store, f"STREAM.INFO.{store.subjects.LOG}"))["state"]["messages"]
    require(stored_count >= total, f"The log should hold {total} commits, and holds {stored_count}.")


def _evict(folder: Path) -> None:
    """Drop these files from the kernel's page cache, which a restart of NATS leaves warm."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


async def _wake(rig: Rig, address: Address, history: Task) -> tuple[float, float]:
    """Seconds from a new run's command to its first commit, and to its request reaching the provider."""
    store, commits = rig.store, []

    async def note_commit(_: object) -> None:
        commits.append(time.monotonic())

    # The client is kept out of this, since it would read the thread first and so warm the server.
    await store.bus.subscribe(store.subjects.feed(address), note_commit)
    began = time.monotonic()
    await store.inbox.send(address, AGENT, Start(Task(calls=0).prompt, "wake"))
    while len(commits) < 2:
        await asyncio.sleep(POLL_SECONDS)
    run, tally = await rig.client.get(address.thread, "wake", wait=None), rig.model.tally()
    history.check(run.error or run.output)  # The model answers from every result in the thread.
    require(tally.requests == 1, f"Waking a thread took {tally.requests} model calls.")
    return commits[0] - began, tally.last_request_at - began
