"""What runs in the simulation: one tool of each kind, hooks, and a scripted model. All note what they do."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, get_args

from tests.simulation.machine import CURRENT
from threadline import Agent, Budget, Compaction, NotDone, Plugin, ToolContext, tool
from threadline.config.models import Model
from threadline.core import window
from threadline.core.messages import Message, Text, ToolCall, Usage, flaw_in
from threadline.core.steps import Hook, ModelReply
from threadline.core.thread import OVERFLOW
from threadline.core.values import Failure, digest
from threadline.plugins import Ask, Block, Deny, Retry, Stop, Supply
from threadline_llm import allowance

AGENT = "support"
MODEL = Model("scripted", "model", {})
TOOLS = ("pay", "pay", "refund", "transfer", "notify", "look")
ARGUMENTS = {
    "ask_human": '{"question": "Why?"}',
    AGENT: '{"input": "Help."}',
    "flow": '{"input": ["gather", [["ask", null, true], ["sleep", 1, true]], false]}',
}
WINDOW = 900
DECISIONS = {
    "after_model": [Retry("Again."), Block("No.")],
    "before_tool": [Deny(), Ask(timeout=6), Supply("supplied"), Stop()],
    "run_end": [Block("No.")],
}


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
    tokens: int = 0
    flaw: str | None = None


class Hearing(NamedTuple):
    """A hook began."""

    thread: str
    run: str
    key: str
    saw_its_own_change: bool
    log_length: int


@dataclass
class State:
    trail: list[str] = field(default_factory=list)
    """Each tool and hook adds its idempotency key."""
    calls: int = 0
    """Each tool adds one, so parallel ones conflict."""


class App:
    """A plain one has no hooks, limits or busy policy, and so takes the short paths that most agents do."""

    reply_tokens = (64, 64, 300)

    def __init__(self, chance, log_length, timeout, is_plain):
        self.acts, self.hearings = [], []
        self.is_plain = is_plain
        self._chance = chance
        self._log_length = log_length

        async def was_transferred(ctx: ToolContext) -> str:
            if any(act.detail == ctx.idempotency_key for act in self.acts):
                return f"found {ctx.idempotency_key}"
            raise NotDone

        tools = [
            self._tool("pay"),
            self._tool("refund", approval=True),
            self._tool("transfer", reconcile=was_transferred, timeout=timeout),
            self._tool("notify", on_unknown="report"),
            self._tool("look", idempotent=True),
        ]
        options = {} if is_plain else self._options()
        self.agents = {
            name: Agent(name, "Help.", model=MODEL.name, tools=tools, **options) for name in (AGENT, "other")
        }

    def _options(self):
        chance, plugin = self._chance, Plugin()
        for phase in chance.sample(get_args(Hook), chance.choice([0, 1, 3, 8])):
            setattr(plugin, phase, partial(self._hook, phase))
        plugin.timeout = 120  # Longer than any pause of its process.
        budget = Budget(tokens=chance.choice([1400, 2000, 3000]), on_exhausted=chance.choice(["fail", "wait", "wait"]))
        return {
            "plugins": [plugin],
            "state": State,
            "human_input": True,
            "parallel_tools": chance.random() < 0.8,
            "on_busy": chance.choice(["queue", "steer"]),
            "approval_timeout": chance.choice([None, 2, 20]),
            "budget": chance.choice([None, budget]),
            "compaction": Compaction(window=chance.choice([None, WINDOW])),
        }

    def _tool(self, name, **options):
        async def work(ctx: ToolContext) -> str:
            try:
                await self._take_time()
            except asyncio.CancelledError:
                if name != "transfer" or CURRENT.get().is_dead:
                    raise
                await self._take_time()  # Like a thread, it cannot be stopped.
            self._note(ctx, name, ctx.idempotency_key)
            if not self.is_plain:
                ctx.state.trail.append(ctx.idempotency_key)
                ctx.state.calls += 1
            await self._take_time()
            padding = "" if self.is_plain else " and so on" * self._chance.choice([0, 40, 400])
            return f"done {ctx.idempotency_key}{padding}"

        return tool(name=name, **options)(work)

    async def _hook(self, phase, ctx):
        key = ctx.idempotency_key
        if not CURRENT.get().is_dead:
            self.hearings.append(Hearing(ctx.thread, ctx.run, key, key in ctx.state.trail, self._log_length()))
        ctx.state.trail.append(key)
        await asyncio.sleep(self._chance.choice([0, 0, 0.01, 0.3, 3]) * self._chance.random())
        if self._chance.random() < (0.2 if phase == "before_tool" else 0.03):
            return self._chance.choice(DECISIONS.get(phase, [Stop(), Block("No.")]))
        return None

    async def model(self, call):
        """A run's metadata has its plan: for each turn, the tools to call. It bills a token for four bytes."""
        request, output = call.request, (wanted := self._chance.choice(self.reply_tokens))
        if request.allowance is not None:
            most = allowance.most_input(request, request.allowance, MODEL)
            if isinstance(left := allowance.longest_reply(request.allowance, MODEL, most, None), Failure):
                return left
            output = min(wanted, allowance.cap(left, None))
        if (input := window.request_size(request.prompt, request.messages) // 4) > WINDOW and not self.is_plain:
            return Failure(OVERFLOW, "The prompt is too long.")
        self._note(call, "model", digest((request.prompt, request.messages)), input + output, flaw_in(request.messages))
        await self._take_time()
        plan = call.metadata["plan"][int(call.step) - 1 :] if request.prompt.tools else ()
        calls = tuple(
            ToolCall(f"c{n}", name, ARGUMENTS.get(name, "{}")) for n, name in enumerate(plan[0] if plan else ())
        )
        message = Message("assistant", calls or (Text(f"answer to {call.run}"),), MODEL.name)
        finish = "budget" if output < wanted else "tool_calls" if calls else "stop"
        return ModelReply(message, finish, Usage(input, output))

    def _note(self, where, name, detail, *more):
        if not CURRENT.get().is_dead:
            place = (where.thread, where.run, where.step, where.attempt)
            self.acts.append(Act(*place, name, detail, self._log_length(), *more))

    async def _take_time(self):
        await asyncio.sleep(self._chance.choice([0, 0, 0.01, 0.01, 0.3, 0.3, 1.5, 7]) * self._chance.random())
