"""A Pydantic AI agent, made durable by DBOS. Pydantic AI has only an async core."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS
from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.load import Runner
from benchmarks.peers.dbos_runtime import launched
from benchmarks.peers.worker import Setup
from benchmarks.task import INSTRUCTION, look_up


@DBOS.step()  # The integration records model calls by itself, and leaves function tools to their author.
async def lookup(key: str, size: int) -> str:
    """Look up a key."""
    return look_up(key, size)


@asynccontextmanager
async def lanes(setup: Setup) -> AsyncIterator[list[Runner]]:
    async with AsyncOpenAI(base_url=setup.provider_url, api_key="none", http_client=DefaultAioHttpClient()) as client:
        model = OpenAIChatModel("instant", provider=OpenAIProvider(openai_client=client))
        agent = Agent(model, name="agent", instructions=INSTRUCTION, tools=[lookup], capabilities=[DBOSDurability()])

        @DBOS.workflow()
        async def run(prompt: str) -> str:
            return (await agent.run(prompt)).output

        async with launched(setup):
            yield [run] * setup.lanes
