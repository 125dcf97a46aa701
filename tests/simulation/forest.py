"""Trees of runs: a workflow that follows a seeded plan, a supervisor that delegates and hands off, and callers."""

import asyncio
import dataclasses
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tests.simulation.app import AGENT, MODEL, TOOLS, App
from tests.simulation.customers import Customer
from tests.simulation.machine import CURRENT
from threadline import Budget, ToolContext, workflow
from threadline.core.values import digest
from threadline.errors import ConflictError
from threadline.failures import AgentError

FLOW, BOSS = "flow", "boss"
LEAVES = ("sleep", "signal", "step", "step", "tool", "model", "model", "ask", "now", AGENT, BOSS)
FORKS = ("each", "gather", "gather", "race", "map", "child", "child", "child")


class Computed(NamedTuple):
    """A workflow's function began."""

    thread: str
    run: str
    step: str
    log_length: int


class Forest(App):
    reply_tokens = (64, 300, 700)
    """Long enough to use up a share of a budget."""

    def __init__(self, chance, *arguments, **options):
        super().__init__(chance, *arguments, **options)
        self.computed = []
        support = self.agents[AGENT]
        shared = {name: getattr(support, name) for name in ("tools", "plugins", "state", "approval_timeout")}

        @workflow(name=FLOW, model=MODEL.name, **shared)
        async def flow(ctx, plan):
            heard = []
            await self._follow(ctx, plan, heard)
            return f"{ctx.thread} {await ctx.step(self._compute, digest(heard))}"

        boss = dataclasses.replace(support, name=BOSS, agents=[support, flow], handoffs=[self.agents["other"]])
        self.agents |= {FLOW: flow, BOSS: boss}

    async def _follow(self, ctx, plan, heard):
        """Steps and children are given all that was `heard`, so a replay that hears otherwise does not fit."""
        kind, detail, catches = plan
        try:
            result = await self._begin(ctx, kind, detail, heard)
        except AgentError as error:
            if not catches:
                raise
            result = error.code
        heard.append([kind, str(result), ctx.acts])
        return result

    def _begin(self, ctx, kind, detail, heard):
        follow = partial(self._follow, ctx, heard=heard)
        match kind:
            case "each" | "map":
                return ctx.map(follow, detail, concurrency=1 if kind == "each" else 2, return_exceptions=kind == "map")
            case "gather" | "race":
                return getattr(ctx, kind)(*map(follow, detail))
            case "child":
                return ctx.call(FLOW, ["each", detail, False])
            case "sleep":
                return ctx.sleep(detail)
            case "signal":
                return ctx.signal(detail[0], timeout=detail[1])
            case "step":
                return ctx.step(self._compute, digest(heard))
            case "tool":
                return ctx.tool(detail)
            case "model":
                return ctx.model("Think.")
            case "ask":
                return ctx.ask(f"Why {digest(heard)}?")
            case "now":
                return ctx.now()
        return ctx.call(kind, f"Help with {digest(heard)}.")

    async def _compute(self, heard: str, ctx: ToolContext) -> str:
        if not CURRENT.get().is_dead:
            self.computed.append(Computed(ctx.thread, ctx.run, ctx.step, self._log_length()))
        await self._take_time()
        return heard


class Planter(Customer):
    """Starts one tree, and knows only its root: there it signals, answers, pauses and cancels."""

    async def visit(self):
        chance, client = self._chance, self._client
        self.signals = []
        names = (*TOOLS, AGENT, AGENT, FLOW, FLOW, "transfer_to_other", "transfer_to_other")
        turns = [chance.choices(names, k=chance.choice([1, 2, 3])) for _ in range(chance.randint(0, 2))]
        agent, input = (FLOW, self._plan(0, is_root=True)) if chance.random() < 0.8 else (BOSS, "Help me.")
        budget = Budget(tokens=chance.choice([300, 1500, 9000]), on_exhausted=chance.choice(["fail", "wait"]))
        options = chance.choice([{}, {"budget": budget}]) | chance.choice([{}] * 5 + [{"timeout": 9}])
        await asyncio.sleep(chance.choice([0, 0, 1, 15]) * chance.random())
        naming = {"thread": self.thread, "id": self.run, "metadata": {"plan": turns}}
        await self._ask(partial(client.run, agent, input, wait=0, **naming, **options))
        for number, name in enumerate(chance.sample(self.signals, len(self.signals))):
            await asyncio.sleep(chance.choice([0, 1, 5]) * chance.random())
            with suppress(ConflictError):  # The run has ended.
                await self._ask(partial(client.signal, self.thread, self.run, name, number, id=str(number)))
        for meddle in (client.cancel, client.pause):
            if chance.random() < 0.15:
                await asyncio.sleep(chance.choice([0.1, 1, 8]) * chance.random())
                with suppress(ConflictError):
                    await self._ask(partial(meddle, self.thread, self.run))
        await self._see_it_through()

    def _plan(self, depth, is_root):
        chance = self._chance
        kind, detail = chance.choice(FORKS if chance.random() < (1, 0.5, 0.3, 0)[depth] else LEAVES), None
        if kind in FORKS:
            width = chance.randint(1, 2) if kind == "child" else chance.randint(2, 3)
            detail = [self._plan(depth + 1, is_root and kind != "child") for _ in range(width)]
        elif kind == "sleep":
            detail = chance.choice([0, 0.5, 3, 12])
        elif kind == "tool":
            detail = chance.choice(TOOLS)
        elif kind == "signal":
            detail = [chance.choice("ab"), chance.choice([None, 2]) if is_root else 2]
            self.signals += detail[:1] * is_root
        return [kind, detail, chance.random() < 0.8]
