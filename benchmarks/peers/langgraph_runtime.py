"""LangGraph with its Postgres checkpointer, set up alike for both of its forms."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.pregel import Pregel

from benchmarks.load import Runner
from benchmarks.peers.worker import Setup

Messages = list[Any]


@asynccontextmanager
async def checkpointed(
    setup: Setup,
    build: Callable[[BaseCheckpointSaver], Pregel],
    opening: Callable[[str], Messages],
    answer: Callable[[Any], object],
) -> AsyncIterator[list[Runner]]:
    """A checkpointer holds one lock over every query, even with a pool. So each connection gets its own."""

    async def run(graph: Pregel, prompt: str) -> object:
        invoke = partial(asyncio.to_thread, graph.invoke) if setup.threads else graph.ainvoke
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        state = await invoke({"messages": opening(prompt)}, config, durability="sync")
        return answer(state["messages"][-1])

    async with AsyncExitStack() as connections:
        graphs = [build(await _connect(setup, connections)) for _ in range(setup.connections)]
        yield [partial(run, graphs[lane % len(graphs)]) for lane in range(setup.lanes)]


async def _connect(setup: Setup, connections: AsyncExitStack) -> BaseCheckpointSaver:
    if setup.threads:
        saver = connections.enter_context(PostgresSaver.from_conn_string(setup.database_url))
        saver.setup()
    else:
        saver = await connections.enter_async_context(AsyncPostgresSaver.from_conn_string(setup.database_url))
        await saver.setup()
    return saver
