"""Commands that no owner will apply: to another agent's thread, to an unknown agent, or under a misspelt subject.

Each gets a rejection in its thread's log, committed between leases, that leaves the cursor alone. What reaches an
erased thread is wiped.
"""

import asyncio

import structlog

from threadline.bus import Delivery
from threadline.core.commands import Spawn
from threadline.core.draft import Draft
from threadline.core.events import CommandRejected
from threadline.core.thread import Address
from threadline.core.values import Failure, check_name
from threadline.erasure.wiping import tell_parent, wipe
from threadline.errors import ErasedError, InvalidError, UnavailableError
from threadline.store import Store
from threadline.store.log import FencedError
from threadline.store.subjects import Route
from threadline.store.tombstones import is_tombstone
from threadline.tasks import Tasks

log = structlog.get_logger()

RETRY_SECONDS = 1.0
MAX_INSPECTIONS = 1024
"""Commands to unknown agents that are dealt with at once. One more waits in the inbox for an agent of that name."""


class Strays:
    def __init__(self, store: Store, tasks: Tasks) -> None:
        self._store = store
        self._tasks = tasks
        self._inspections = 0

    async def is_well_addressed(self, route: Route, delivery: Delivery) -> bool:
        """Deals with the message if it is not. A thread has one spelling, or its owner would not find the command."""
        if not _has_valid_names(route.address):
            log.warning("dropped a command whose tenant or thread is not a valid name", agent=route.agent)
            await delivery.acknowledge()
            return False
        if route.is_misspelt:
            await self.turn_away(route.address, delivery, self._misspelt(route))
        return not route.is_misspelt

    def _misspelt(self, route: Route) -> Failure:
        subject = self._store.subjects.inbox(route.address, route.agent, "command")
        return Failure("invalid", f"A name in the subject is escaped wrongly. Write it as {subject}.")

    async def turn_away(self, address: Address, delivery: Delivery, error: Failure) -> None:
        if await self._reject(address, delivery.message.sequence, error):
            await delivery.acknowledge()
        else:
            await delivery.give_back(RETRY_SECONDS)

    async def clear_if_erased(self, route: Route) -> bool:
        """Says whether the thread is erased, and if so wipes whatever has reached it since.

        Its commands are deleted and not acknowledged, which would leave their bytes. After an outage they come again.
        """
        store, address = self._store, route.address
        try:
            last = await store.bus.last(store.subjects.LOG, store.subjects.log(address))
            if last is None or not is_tombstone(last.data):
                return False
            async for pending in store.inbox.pending(address, route.agent, 0):
                if isinstance(pending.command, Spawn):
                    await tell_parent(store, address.tenant, pending.command.parent)
            await wipe(store, address, commits=False)
        except UnavailableError:
            return False
        return True

    def inspect(self, route: Route, sequence: int) -> None:
        """A command has arrived. If its agent is unknown or misspelt, no consumer will ever deliver it."""
        if not sequence or self._inspections >= MAX_INSPECTIONS:
            return
        self._inspections += 1
        self._tasks.spawn(self._inspect(route, sequence))

    async def _inspect(self, route: Route, sequence: int) -> None:
        store = self._store
        try:
            while error := await self._fault(route):
                try:
                    if not _has_valid_names(route.address) or await self._reject(route.address, sequence, error):
                        await store.bus.delete(store.subjects.INBOX, sequence)
                        return
                except FencedError:
                    pass
                except ErasedError:
                    await store.bus.delete(store.subjects.INBOX, sequence)
                    await self.clear_if_erased(route)
                    return
                await asyncio.sleep(RETRY_SECONDS)
        except UnavailableError as outage:
            log.warning("left a command for an unknown agent in the inbox", agent=route.agent, reason=str(outage))
        finally:
            self._inspections -= 1

    async def _fault(self, route: Route) -> Failure | None:
        if route.is_misspelt:
            return self._misspelt(route)
        if await self._store.registry.knows(route.agent, route.address.tenant):
            return None
        return Failure("not_found", await self._store.registry.explain_unknown(route.agent, route.address.tenant))

    async def _reject(self, address: Address, sequence: int, error: Failure) -> bool:
        """False while the thread has an owner, whom a commit from here would fence."""
        store = self._store
        head = await store.log.head(address)
        if head is not None and head.commit.lease is not None:
            return False
        fold = await store.log.load(address, head)
        if sequence not in fold.thread.rejections:
            draft = Draft(fold.thread, store.bus.now())
            draft.add(CommandRejected(sequence, error))
            await store.log.append(fold, draft, agent=fold.agent, cursor=fold.cursor, lease=None)
        store.log.cache.keep(fold)
        return True


def _has_valid_names(address: Address) -> bool:
    try:
        check_name("tenant", address.tenant)
        check_name("thread id", address.thread)
    except InvalidError:
        return False
    return True
