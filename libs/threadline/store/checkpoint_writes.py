"""Appending to a thread's checkpoints, oneself or through the agent service.

No NATS wildcard covers these journals without covering threads' logs too, so the gateway's user may not write them.
"""

from typing import TYPE_CHECKING

import msgspec

from threadline.core.thread import Address
from threadline.core.values import Failure, Record, check_name, encode
from threadline.errors import ThreadlineError, UnavailableError
from threadline.store.checkpoints import KIND, CheckpointEvent
from threadline.store.journals import APPEND_SECONDS, Journal, Journals, Place
from threadline.store.log import FencedError

if TYPE_CHECKING:
    from threadline.store import Store


class CheckpointWrite(Record, frozen=True):
    address: Address
    event: CheckpointEvent
    after: Place


class Written(Record, frozen=True):
    """With neither field, another writer came first."""

    at: float | None = None
    error: Failure | None = None


def journal_for(store: "Store", address: Address) -> Journal[CheckpointEvent]:
    return Journals[CheckpointEvent](store, KIND, CheckpointEvent).of(address.tenant, address.thread)


async def write(store: "Store", request: CheckpointWrite) -> float:
    """Gives the time of the change. Raises `FencedError` unless `after` is the journal's head."""
    if not store.relays_checkpoints:
        return await _append(store, request)
    reply = await store.bus.request(store.subjects.checkpoint_writes, encode(request), 2 * APPEND_SECONDS)
    if reply is None:
        raise UnavailableError("No agent service answered, and it keeps the checkpoints. Start one.")
    written = msgspec.json.decode(reply, type=Written)
    if written.error:
        raise UnavailableError(written.error.message)
    if written.at is None:
        raise FencedError
    return written.at


async def write_for_another(store: "Store", request: CheckpointWrite) -> Written:
    try:
        return Written(await _append(store, request))
    except FencedError:
        return Written()
    except ThreadlineError as error:
        return Written(error=Failure("unavailable", str(error)))


async def _append(store: "Store", request: CheckpointWrite) -> float:
    check_name("checkpoint's name", request.event.name)
    commit, _ = await journal_for(store, request.address).append([request.event], after=request.after)
    return commit.at
