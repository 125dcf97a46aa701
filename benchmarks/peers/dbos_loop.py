"""A hand-written loop as a DBOS workflow. Each model call and each tool call is a step."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from dbos import DBOS

from benchmarks.load import Runner
from benchmarks.peers.dbos_runtime import launched
from benchmarks.peers.plain_http import BlockingModel, Message, ask, opening, use_tool
from benchmarks.peers.worker import Setup


@asynccontextmanager
async def lanes(setup: Setup) -> AsyncIterator[list[Runner]]:
    async with aiohttp.ClientSession() as session:
        run = _on_threads(setup) if setup.threads else _on_the_loop(setup, session)
        async with launched(setup):
            yield [run] * setup.lanes


def _on_threads(setup: Setup) -> Runner:
    model = BlockingModel(setup.provider_url)

    @DBOS.step()
    def call_model(messages: list[Message]) -> Message:
        return model.ask(messages)

    @DBOS.step()
    def call_tool(call: dict[str, Any]) -> Message:
        return use_tool(call)

    @DBOS.workflow()
    def agent(prompt: str) -> str:
        messages = opening(prompt)
        while calls := (reply := call_model(messages)).get("tool_calls"):
            messages += [reply, *map(call_tool, calls)]
        return reply["content"]

    return partial(asyncio.to_thread, agent)


def _on_the_loop(setup: Setup, session: aiohttp.ClientSession) -> Runner:
    @DBOS.step()
    async def call_model(messages: list[Message]) -> Message:
        return await ask(session, setup.provider_url, messages)

    @DBOS.step()
    async def call_tool(call: dict[str, Any]) -> Message:
        return use_tool(call)

    @DBOS.workflow()
    async def agent(prompt: str) -> str:
        messages = opening(prompt)
        while calls := (reply := await call_model(messages)).get("tool_calls"):
            messages += [reply, *[await call_tool(call) for call in calls]]
        return reply["content"]

    return agent
