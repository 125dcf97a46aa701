"""The recordings that THREAD_OR_FILE names."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from threadline.archive import read_recordings
from threadline.client import Client
from threadline.core.thread import Address
from threadline.core.values import check_name
from threadline.errors import NotFoundError, SetupError
from threadline.past.recording import Recording


def is_file(source: str) -> bool:
    try:
        return source.endswith(".jsonl") or Path(source).is_file()
    except OSError:  # A thread's name may be too long for a file's.
        return False


def file_named(source: str, thread: str | None) -> Path | None:
    """None if `source` is a thread's name."""
    if is_file(source):
        return Path(source)
    if thread is not None:
        raise SetupError(f"--thread chooses a thread in a file, and there is no file {source!r}.")
    return None


def from_file(path: Path, thread: str | None, *, tree: bool) -> list[Recording]:
    """The named thread, or else the file's first. With `tree`, then those below it, depth first."""
    every = {recording.address: recording for recording in read_recordings(path)}
    if (root := next((each for each in every if thread in (None, each.thread)), None)) is None:
        raise NotFoundError(f"{path} holds no thread{'' if thread is None else f' {thread!r}'}.")
    return list(below(root, every)) if tree else [every[root]]


async def from_log(client: Client, thread: str, *, tree: bool) -> list[Recording]:
    check_name("thread id", thread)
    if tree and (found := [each async for each in client.store.log.tree(Address(client.tenant, thread))]):
        return found
    return [await client.recording(thread)]


def below(root: Address, every: Mapping[Address, Recording]) -> Iterator[Recording]:
    """The thread, and then those of its tree that are among `every`, depth first."""
    unread, seen = [root], set[Address]()
    while unread:
        if (address := unread.pop()) in every and address not in seen:
            seen.add(address)
            unread += [Address(root.tenant, child) for child in reversed(every[address].children)]
            yield every[address]
