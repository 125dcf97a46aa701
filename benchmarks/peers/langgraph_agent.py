"""LangChain's `create_agent`, on LangGraph."""

import operator
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from openai import DefaultAioHttpClient

from benchmarks.load import Runner
from benchmarks.peers.langgraph_runtime import checkpointed
from benchmarks.peers.worker import Setup
from benchmarks.task import INSTRUCTION, look_up


async def look_up_async(key: str, size: int) -> str:
    return look_up(key, size)


def opening(prompt: str) -> list[HumanMessage]:
    return [HumanMessage(prompt)]


@asynccontextmanager
async def lanes(setup: Setup) -> AsyncIterator[list[Runner]]:
    async with DefaultAioHttpClient() as http:
        model = ChatOpenAI(
            model="instant",
            base_url=setup.provider_url,
            api_key="none",
            use_responses_api=False,
            http_async_client=http,
        )
        lookup = StructuredTool.from_function(look_up, look_up_async, name="lookup", description="Look up a key.")

        def build(saver: BaseCheckpointSaver) -> Pregel:
            return create_agent(model, [lookup], system_prompt=INSTRUCTION, checkpointer=saver)

        async with checkpointed(setup, build, opening, operator.attrgetter("content")) as runners:
            yield runners
