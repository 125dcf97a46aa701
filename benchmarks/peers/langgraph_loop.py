"""A hand-written loop as a LangGraph graph of two nodes, over plain dictionaries."""

import operator
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

import aiohttp
from langgraph.graph import END, START, StateGraph

from benchmarks.load import Runner
from benchmarks.peers.langgraph_runtime import checkpointed
from benchmarks.peers.plain_http import BlockingModel, Message, ask, opening, use_tool
from benchmarks.peers.worker import Setup


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]


def call_tools(state: State) -> State:
    return {"messages": [use_tool(call) for call in state["messages"][-1]["tool_calls"]]}


def route(state: State) -> str:
    return "tools" if state["messages"][-1].get("tool_calls") else END


# An async graph would send a plain function to a thread.
async def call_tools_async(state: State) -> State:
    return call_tools(state)


async def route_async(state: State) -> str:
    return route(state)


@asynccontextmanager
async def lanes(setup: Setup) -> AsyncIterator[list[Runner]]:
    async with aiohttp.ClientSession() as session:
        model = BlockingModel(setup.provider_url)

        def call_model(state: State) -> State:
            return {"messages": [model.ask(state["messages"])]}

        async def call_model_async(state: State) -> State:
            return {"messages": [await ask(session, setup.provider_url, state["messages"])]}

        graph = StateGraph(State)
        graph.add_node("model", call_model if setup.threads else call_model_async)
        graph.add_node("tools", call_tools if setup.threads else call_tools_async)
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", route if setup.threads else route_async, ["tools", END])
        graph.add_edge("tools", "model")
        async with checkpointed(setup, graph.compile, opening, operator.itemgetter("content")) as runners:
            yield runners
