"""Hosts on loopback, for a machine that allows no namespaces. Each link is a TCP relay, which a cut holds still."""

import asyncio
import threading
from collections import defaultdict
from contextlib import nullcontext, suppress
from functools import partial

from threadline_cli.stack.ports import LOOPBACK


class Relays:
    name = "loopback, through relays"

    def __init__(self, hosts):
        self._ways = {}
        self._links = defaultdict(_open_link)
        self._stop = asyncio.Event()

    def __enter__(self):
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self):
        with self._runner:
            self._runner.run(self._stop.wait())
            for server in self._ways.values():
                server.close()

    def inside(self, host):
        return nullcontext()

    def address(self, host):
        return LOOPBACK

    def way(self, source, host, port):
        if (key := (source, host, port)) not in self._ways:
            listen = asyncio.start_server(partial(_relay, self._links[frozenset((source, host))], port), LOOPBACK, 0)
            self._ways[key] = asyncio.run_coroutine_threadsafe(listen, self._loop).result()
        return f"{LOOPBACK}:{self._ways[key].sockets[0].getsockname()[1]}"

    def cut(self, one, other):
        self._loop.call_soon_threadsafe(self._links[frozenset((one, other))].clear)

    def mend(self, one, other):
        self._loop.call_soon_threadsafe(self._links[frozenset((one, other))].set)


def _open_link():
    (is_open := asyncio.Event()).set()
    return is_open


async def _relay(is_open, port, reader, writer):
    try:
        with suppress(OSError, asyncio.CancelledError):
            await is_open.wait()
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
            await asyncio.gather(_copy(is_open, reader, far_writer), _copy(is_open, far_reader, writer))
    finally:
        writer.close()


async def _copy(is_open, reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                await is_open.wait()
                writer.write(data)
                await writer.drain()
        await is_open.wait()  # Nor does a hang-up cross a cut.
    finally:
        writer.close()
