"""`Chance` for a thread in a tree: it also plays the parent, the children, the post and a workflow's functions."""

import dataclasses

from tests.support.chance import AGENT, INPUTS, TOOLS, Chance
from threadline.core import admission
from threadline.core import events as ev
from threadline.core.commands import Asked, Returned, Settled, Signal, Spawn
from threadline.core.messages import Usage
from threadline.core.options import Parent
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    CallAgent,
    Compute,
    Decision,
    Ending,
    Generate,
    Origin,
    Sleep,
    ToolSpec,
    Value,
)
from threadline.core.values import Failure
from threadline.failures import AgentError
from threadline.workflows.context import WorkflowContext
from threadline.workflows.replay import Replay


async def plan(ctx, is_changed):
    async def attempt(call):
        try:
            return await call
        except AgentError as error:
            return error.code

    await ctx.status("plan", "begun")
    await (ctx.sleep(0) if is_changed else ctx.now())
    first = ctx.race(ctx.call("helper", "Hurry."), ctx.signal("go"), ctx.sleep(5))
    works = (first, ctx.model("Think."), ctx.step(len, "abc", output=int), ctx.tool("refund"), ctx.ask("Why?"))
    return [ctx.patched("more"), *await ctx.gather(*map(attempt, works)), await ctx.call("helper", {"n": 1})]


class TreeChance(Chance):
    tools = (*TOOLS, "helper", "helper", "helper", "transfer_to_billing", "transfer_to_support")

    def agent(self):
        if self.random() < 0.5:
            agent = super().agent(program=lambda draft, run: self._replay(agent, draft, run))
            return agent
        peers = {}
        handoffs = tuple(ToolSpec(f"transfer_to_{name}", "", {}) for name in ("billing", AGENT.name))
        agent = super().agent(delegates=(ToolSpec("helper", "", {}),), handoffs=handoffs, peers=peers)
        peers["billing"] = dataclasses.replace(agent, name="billing")
        return agent

    def _replay(self, agent, draft, run):
        is_changed = run.progress.begun > 0 and self.random() < 0.03
        replay = Replay(run, agent, lambda replay: plan(WorkflowContext(replay, draft.thread, None), is_changed))
        replay.advance(draft)
        replay.close()

    def _start(self):
        start = super()._start()
        return self.maybe(Spawn(start, Parent("boss", "above", "r", "1.2")), 0.4) or start

    def _interference(self, thread):
        run = thread.current
        if run.progress.children and self.random() < 0.1:  # Perhaps one that was cancelled.
            return self._return(run, self.choice(list(run.progress.children)))
        return super()._interference(thread)

    def _attend(self, thread, run, step):
        if thread.outbox and self.random() < 0.3:
            return lambda draft: draft.add(ev.OutboxSent(len(thread.outbox)))
        match step.effect:
            case Sleep():
                return self._receive(self.choice(admission.alarms(thread)) if step.due else Signal(run.id, "other"))
            case AwaitSignal(name=name):
                return self._receive(Signal(run.id, name, self.choice(INPUTS), self.maybe(str(thread.position))))
            case CallAgent(thread=child) if self.random() < 0.4:
                reason, origin = self.choice(["approval", "question", "budget"]), Origin("helper", child, child)
                ask = Ask(f"below-{thread.position}", reason, "May I?", arguments={"tokens": 9}, origin=origin)
                return self._receive(Asked(run.id, step.id, ask))
            case CallAgent():
                return self._receive(self._return(run, step.id))
        return super()._attend(thread, run, step)

    def _return(self, run, step):
        """A child settles its questions before it ends."""
        if asked := [ask.id for _, ask in run.asks if ask.of == step and ask.origin]:
            return Settled(asked[0], self.maybe(Decision(approve=False, by="eve")))
        failed = Ending("failed", error=Failure("broken", "It went wrong.", cause=Failure("lost", "Gone.")))
        ending = self.choice([Ending("completed", self.choice(INPUTS))] * 3 + [failed, Ending("cancelled")])
        usage = Usage(self.randint(0, 99), self.randint(0, 9), self.choice([None, 0.0, 0.25]), self.randint(0, 3))
        return Returned(run.id, step, ending, usage, self.random() < 0.5)

    def _result(self, effect, state):
        if isinstance(effect, Compute):
            return Value(3)
        return self._reply(effect) if isinstance(effect, Generate) else super()._result(effect, state)
