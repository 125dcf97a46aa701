"""What an export holds."""

import pytest

from threadline import workflow
from threadline.archive import export_all, export_thread, read_recordings
from threadline.core.thread import Address
from threadline.errors import NotFoundError


async def saved(lines, path):
    path.write_bytes(b"".join([line async for line in lines]))
    return path


async def test_a_file_gives_the_recordings_that_the_log_does(system, tmp_path):
    @workflow
    async def outer(ctx, text: str) -> int:
        return len(await ctx.call(inner, text)) + len(await ctx.call(inner, "again"))

    @workflow
    async def inner(ctx, text: str) -> str:
        return text

    await system.start(outer, inner)
    await system.client.run("outer", "é\n" * 300_000, thread="a.b *")
    address = Address("default", "a.b *")
    for lines in (export_thread(system.store, address), export_all(system.store)):
        recordings = read_recordings(await saved(lines, tmp_path / "t.jsonl"))
        logged = [each async for each in system.store.log.tree(address)]
        assert len(recordings) == 3 and recordings[0].commits[0].blob is not None
        for read, whole in zip(recordings, logged, strict=True):
            assert (read.address, read.commits) == (whole.address, whole.commits[: len(read.commits)])
            assert read.at(read.last).current is None


async def test_a_thread_that_is_not_there_gives_no_output(store):
    with pytest.raises(NotFoundError, match="no thread 'nobody'"):
        await anext(export_thread(store, Address("default", "nobody")))
