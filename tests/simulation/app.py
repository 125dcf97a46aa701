"""What runs in the simulation: an agent with one tool of each kind, and a scripted model. Both note what they do."""

import asyncio
import json
from typing import NamedTuple

from tests.simulation.machine import CURRENT
from threadline import Agent, NotDone, ToolContext, tool
from threadline.core.messages import Message, Text, ToolCall, Usage
from threadline.core.steps import ModelReply
from threadline.core.values import digest

AGENT = "support"
TOOLS = ("pay", "pay", "refund", "transfer", "notify", "look")


class Act(NamedTuple):
    """Something that really happened, whatever the log says."""

    thread: str
    run: str
    step: str
    attempt: int
    name: str
    detail: str
    """The idempotency key of a tool call, or the digest of a model request."""
    log_length: int


class App:
    def __init__(self, chance, log_length, timeout):
        self.acts = []
        self._chance = chance
        self._log_length = log_length

        async def was_transferred(ctx: ToolContext) -> str:
            if any(act.detail == ctx.idempotency_key for act in self.acts):
                return f"done {ctx.idempotency_key}"
            raise NotDone

        tools = [
            self._tool("pay"),
            self._tool("refund", approval=True),
            self._tool("transfer", reconcile=was_transferred, timeout=timeout),
            self._tool("notify", on_unknown="report"),
            self._tool("look", idempotent=True),
        ]
        self.agents = {name: Agent(name, "Help.", model="scripted.model", tools=tools) for name in (AGENT, "other")}

    def _tool(self, name, **options):
        async def work(ctx: ToolContext) -> str:
            try:
                await self._take_time()
            except asyncio.CancelledError:
                if name != "transfer" or CURRENT.get().is_dead:
                    raise
                await self._take_time()  # Like a thread, it cannot be stopped.
            self._note(ctx, name, ctx.idempotency_key)
            await self._take_time()
            return f"done {ctx.idempotency_key}"

        return tool(name=name, **options)(work)

    async def model(self, call):
        """An input is a plan: for each turn, the tools to call."""
        messages = call.request.messages
        self._note(call, "model", digest((call.request.prompt, messages)))
        await self._take_time()
        asked_at = max(index for index, message in enumerate(messages) if message.role == "user")
        plan, turn = json.loads(messages[asked_at].text), (len(messages) - asked_at) // 2
        if turn == len(plan):
            return ModelReply(Message("assistant", (Text(f"answer to {call.run}"),)), "stop", Usage(1, 1))
        calls = tuple(ToolCall(f"c{index}", name, "{}") for index, name in enumerate(plan[turn]))
        return ModelReply(Message("assistant", calls), "tool_calls", Usage(1, 1))

    def _note(self, where, name, detail):
        if not CURRENT.get().is_dead:
            self.acts.append(Act(where.thread, where.run, where.step, where.attempt, name, detail, self._log_length()))

    async def _take_time(self):
        await asyncio.sleep(self._chance.choice([0, 0, 0.01, 0.01, 0.3, 0.3, 1.5, 7]) * self._chance.random())
