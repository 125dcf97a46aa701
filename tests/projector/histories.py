"""Threads written by the real kernel, with the outside world played by a seeded generator."""

import random

from threadline.core import admission, loop, recovery
from threadline.core import events as ev
from threadline.core.commands import Answer, Cancel, Report, Start
from threadline.core.messages import Message, Reasoning, Text, ToolCall, Usage
from threadline.core.steps import UNKNOWN_OUTCOME, Ask, CallModel, ListTools, ModelReply, ToolList, ToolOutput, ToolSpec
from threadline.core.thread import Address, Draft, Thread
from threadline.core.values import Failure
from threadline.store.folds import Fold

AGENT = loop.Definition(
    "support",
    "mock.small",
    lambda thread, run: "Help.",
    max_iterations=6,
    tools=(
        ToolSpec("look", "", {}, idempotent=True),
        ToolSpec("pay", "", {}),
        ToolSpec("refund", "", {}, approval=True),
        ToolSpec("ship", "", {}, reconciles=True),
    ),
)
INPUTS = ["Hello", 'a "quoted" \\u0000 \\', "", None, 1.5, {"zebra": [1, {"a": None}], "ant": "é"}]


class History:
    """One thread: its commits, and their fold."""

    def __init__(self, name, tenant="default"):
        self.address = Address(tenant, name)
        self.thread = Thread(self.address)
        self.commits = []
        self._stored = Fold(Thread(self.address))

    def commit(self, decide, at=None):
        number, first = len(self.commits) + 1, self.thread.position + 1
        draft = Draft(self.thread, at or 1_700_000_000 + number / 8)
        decide(draft)
        loop.advance(draft, AGENT)
        commit = ev.Commit(1, f"c{number}", number, draft.now, AGENT.name, first, number, None, 0, tuple(draft.events))
        self.commits.append(commit)
        return self

    def receive(self, command, at=None):
        return self.commit(lambda draft: admission.admit(draft, len(self.commits) + 1, command), at)

    def start(self, input="Hello", id="r1", at=None):
        return self.receive(Start(input, id), at)

    def report(self, step, result):
        return self.receive(Report(self.thread.current.id, step, 1, result))

    def reply(self, *tools, text="Done.", tokens=3):
        return self.report(str(self.thread.current.turn), model_reply(tools, text, tokens))

    async def save(self, store):
        for commit in self.commits[self._stored.number :]:
            draft = Draft(self._stored.thread, commit.at)
            for event in commit.events:
                draft.add(event)
            await store.log.append(self._stored, draft, agent=commit.agent, cursor=commit.cursor, lease=None)
        return self


def model_reply(tools, text, tokens):
    calls = [ToolCall(f"call-{n}", tool, '{"order": 17}') for n, tool in enumerate(tools)]
    message = Message("assistant", (Reasoning("Hmm."), Text(text), *calls), AGENT.model)
    return ModelReply(message, "tool_calls" if calls else "stop", Usage(tokens, 2))


def random_history(seed):
    chance, history = random.Random(seed), History(f"thread/{seed}. ü%", tenant=f"tenant{seed % 2}")
    for _ in range(chance.randint(1, 60)):
        _something_happens(chance, history)
    return history


def _something_happens(chance, history):
    thread, dice = history.thread, chance.random()
    run = thread.current
    if run is None or dice < 0.04:
        return history.receive(Start(chance.choice(INPUTS), None, chance.choice([None, "ann"]), {"n": dice}))
    if dice < 0.08:
        return history.receive(Cancel(chance.choice([*thread.queue, "no such run"])))
    if dice < 0.10:
        return history.commit(lambda draft: recovery.park(draft, 5))
    if dice < 0.25 and thread.unheard:
        return history.receive(Report(*chance.choice(thread.unheard), ToolOutput((Text("late"),))))
    step = chance.choice([step for step in run.steps.values() if step.state == "running"])
    if isinstance(step.effect, Ask):
        return history.receive(_answer(chance, step.effect))
    if dice < 0.35:
        event = ev.StepResumed(run.id, step.id) if step.waiting_for else ev.StepStalled(run.id, step.id, "tools", 1)
        return history.commit(lambda draft: draft.add(event))
    if dice < 0.55:
        error = Failure(chance.choice([UNKNOWN_OUTCOME, UNKNOWN_OUTCOME, "broken"]), "It went wrong.")
        return history.receive(Report(run.id, step.id, step.attempt, error=error))
    return history.receive(Report(run.id, step.id, step.attempt, _result(chance, step.effect)))


def _answer(chance, ask):
    if ask.reason == "approval":
        return Answer(ask.id, approve=chance.random() < 0.7)
    if ask.reason == "unknown_outcome" and chance.random() < 0.3:
        return Answer(ask.id, resolve="result", result={"paid": True})
    return Answer(ask.id, resolve=chance.choice(["retry", "fail"]))


def _result(chance, effect):
    if isinstance(effect, CallModel):
        tools = chance.choices(["look", "pay", "refund", "ship", "unknown"], k=chance.choice([0, 1, 1, 2, 3, 11]))
        return model_reply(tools, "Let me see.", chance.randint(1, 999))
    return ToolList(()) if isinstance(effect, ListTools) else ToolOutput((Text(f"result {chance.random()}"),))
