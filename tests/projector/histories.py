"""Threads written by the real kernel, with the outside world played by a seeded generator."""

import dataclasses
import random

from threadline.core import admission, recovery
from threadline.core import events as ev
from threadline.core.commands import Answer, Cancel, Report, Start
from threadline.core.draft import Draft
from threadline.core.loop.definition import Definition
from threadline.core.loop.queueing import advance
from threadline.core.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult, Usage
from threadline.core.options import Complete, Options, SetHistory, UseTool
from threadline.core.steps import (
    UNKNOWN_OUTCOME,
    Ask,
    CallModel,
    Fetch,
    Fetched,
    ListTools,
    ModelReply,
    ToolList,
    ToolOutput,
    ToolSpec,
)
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure
from threadline.store.folds import Fold
from threadline_agent.outputs import OutputReader

AGENT = Definition(
    "support",
    ("mock.small",),
    "Help.",
    OutputReader(None),
    max_iterations=6,
    tools=(
        ToolSpec("look", "", {}, idempotent=True),
        ToolSpec("pay", "", {}),
        ToolSpec("refund", "", {}, approval=True),
        ToolSpec("ship", "", {}, reconciles=True),
    ),
)
INPUTS = ["Hello", 'a "quoted" \\u0000 \\', "", None, 1.5, {"zebra": [1, {"a": None}], "ant": "é"}]
EXCHANGE = (
    Message("user", (Text("Look."), Media("image/png", url="http://127.0.0.1/a.png"))),
    Message("assistant", (ToolCall("c", "look", "{}"),), "other.model"),
    Message("tool", (ToolResult("c", "look", (Text("Seen."),)),)),
    Message("assistant", (Text("A cat."),)),
)
OPTIONS = [
    Options(attachments=(Media("image/png", b"\x89PNG\0", name="a.png"),), model="other.model"),
    Options(output_schema={"type": "object"}),
    Options(action=Complete()),
    Options(action=UseTool("refund")),
    Options(action=Fetch("docs", "prompt", "greet")),
    Options(action=Fetch("docs", "resources")),
    Options(action=SetHistory(EXCHANGE)),
    Options(action=SetHistory(())),
]


class History:
    """One thread: its commits, and their fold."""

    def __init__(self, name, tenant="default", agent=AGENT):
        self.agent = agent
        self.address = Address(tenant, name)
        self.thread = Thread(self.address)
        self.commits = []
        self._stored = Fold(Thread(self.address))

    def commit(self, decide, at=None):
        number, first = len(self.commits) + 1, self.thread.position + 1
        draft = Draft(self.thread, at or 1_700_000_000 + number / 8)
        decide(draft)
        advance(draft, self.agent)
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


def model_reply(tools, text, tokens, *more_usage):
    calls = [ToolCall(f"call-{n}", tool, '{"order": 17}') for n, tool in enumerate(tools)]
    message = Message("assistant", (Reasoning("Hmm."), Text(text), *calls), AGENT.models[0])
    return ModelReply(message, "tool_calls" if calls else "stop", Usage(tokens, 2, *more_usage))


def repaired_history():
    """Chance seldom takes a run as far as an answer that does not fit, let alone past one."""
    history = History("repaired").receive(Start("Count.", "r1", options=Options(output_schema={"type": "integer"})))
    return history.reply(text="Two.").reply("look").report("2.1", ToolOutput((Text("2"),))).reply(text="2")


def random_history(seed):
    chance, agent = random.Random(seed), dataclasses.replace(AGENT, toolboxes=("docs",) if seed % 3 else ())
    history = History(f"thread/{seed}. ü%", f"tenant{seed % 2}", agent)
    for _ in range(chance.randint(1, 60)):
        _something_happens(chance, history)
    return history


def _something_happens(chance, history):
    thread, dice = history.thread, chance.random()
    run = thread.current
    if run is None or dice < 0.04:
        return history.receive(_start(chance))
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


def _start(chance):
    options = chance.choice(OPTIONS) if chance.random() < 0.6 else Options()
    input = {"order": 17} if isinstance(options.action, UseTool) else chance.choice(INPUTS)
    return Start(input, None, chance.choice([None, "ann"]), {"n": chance.random()}, options)


def _answer(chance, ask):
    if ask.reason == "approval":
        return Answer(ask.id, approve=chance.random() < 0.7)
    if ask.reason == "unknown_outcome" and chance.random() < 0.3:
        return Answer(ask.id, resolve="result", result={"paid": True})
    return Answer(ask.id, resolve=chance.choice(["retry", "fail"]))


def _result(chance, effect):
    if isinstance(effect, CallModel):
        tools = chance.choices(["look", "pay", "refund", "ship", "unknown"], k=chance.choice([0, 1, 1, 2, 3, 11]))
        cost, cached = chance.choice([None, 0.0, 0.1, 0.2, 1.5e-7]), chance.choices([0, 1, 7], k=2)
        return model_reply(tools, chance.choice(["Let me see.", "Hmm.", "{}"]), chance.randint(9, 999), cost, *cached)
    if isinstance(effect, Fetch):
        return Fetched(messages=EXCHANGE) if effect.what == "prompt" else Fetched([{"uri": "file:///a"}])
    return ToolList(()) if isinstance(effect, ListTools) else ToolOutput((Text(f"result {chance.random()}"),))
