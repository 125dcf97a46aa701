"""The world outside the kernel, played by a seeded generator: people, models, tools, hooks and timers."""

import copy
import dataclasses
import itertools
import random
from typing import get_args

from msgspec.structs import replace

from threadline.core import admission, recovery
from threadline.core import events as ev
from threadline.core.commands import Answer, Cancel, Pause, Report, Resume, Start
from threadline.core.loop.compaction import Compaction
from threadline.core.loop.definition import Definition
from threadline.core.messages import Media, Message, Prompt, Reasoning, Text, ToolCall, ToolResult, Usage
from threadline.core.options import Complete, Options, SetHistory, UseTool
from threadline.core.patches import difference
from threadline.core.spending import Budget
from threadline.core.steps import (
    OVER_BUDGET,
    UNKNOWN_OUTCOME,
    Ask,
    CallModel,
    CallTool,
    Consult,
    Fetch,
    Fetched,
    Hook,
    ListTools,
    ModelReply,
    Question,
    Ruling,
    Summarise,
    ToolList,
    ToolOutput,
    ToolSpec,
)
from threadline.core.thread import OVERFLOW
from threadline.core.values import Failure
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
TOOLS = ["look", "look", "pay", "refund", "refund", "ship", "ask_human", "unknown"]
INPUTS = ["Hello", 'a "quoted" \\u0000 \\', "", None, 1.5, {"zebra": [1, {"a": None}], "ant": "é"}, "long é " * 150]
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
    Options(on_busy="interrupt", timeout=5),
    Options(on_busy="reject", budget=Budget(cost=1.0, on_exhausted="wait")),
    Options(on_busy="steer", state={"cart": {"items": []}, "a/b~": None}),
]
VERDICTS = {"after_model": ["stop", "block", "retry"], "run_end": ["block"]}
VERDICTS["before_tool"] = ["stop", "block", "retry", "deny", "ask", "supply"]


def model_reply(tools, text, tokens, *more_usage):
    calls = [ToolCall(f"call-{n}", tool, '{"order": 17, "question": "Why?"}') for n, tool in enumerate(tools)]
    calls = [replace(call, arguments='{"input": "Help."}') if call.name == "helper" else call for call in calls]
    message = Message("assistant", (Reasoning("Hmm."), Text(text), *calls), AGENT.models[0])
    return ModelReply(message, "tool_calls" if calls else "stop", Usage(tokens, 2, *more_usage))


class Chance(random.Random):
    tools = TOOLS

    def __init__(self, seed):
        super().__init__(seed)
        self._sequences = itertools.count(1)
        self._read = {}
        """For each step, the state as it began."""

    def maybe(self, value, odds=0.5):
        return value if self.random() < odds else None

    def agent(self, **options):
        chosen = {
            "toolboxes": self.maybe(("docs",)) or (),
            "hooks": frozenset(self.sample(get_args(Hook), self.choice([0, 0, 2, 4, 8]))),
            "on_busy": self.choice(["queue", "steer", "steer"]),
            "stop_after": self.maybe(60),
            "approval_timeout": self.maybe(30),
            "budget": self.maybe(Budget(tokens=10**6, on_exhausted=self.choice(["fail", "wait", "wait"]))),
            "compaction": Compaction(window=self.choice([None, 600, 1000])),
            "use_history": self.random() < 0.8,
            "initial_state": self.maybe({"count": 0, "cart": {"items": []}}) or {},
            "parallel_tools": self.random() < 0.8,
            "human_input": True,
        }
        return dataclasses.replace(AGENT, **chosen | options)

    def happening(self, thread):
        """A function of the next draft."""
        run, dice = thread.current, self.random()
        if run is None or dice < (0.3 if run.asks else 0.04):
            return self._receive(self._start())
        self._read = {key: self._read.get(key, thread.state) for key in ((run.id, id) for id in run.steps)}
        step = self.choice([step for step in run.steps.values() if step.state == "running"])
        if (command := self._interference(thread)) is not None:
            return self._receive(command)
        if self.random() < 0.01:
            return lambda draft: recovery.park(draft, 5)
        return self._attend(thread, run, step)

    def _attend(self, thread, run, step):
        if isinstance(step.effect, Ask):
            return self._receive(self._answer(run, step.effect))
        if self.random() < 0.05 and not isinstance(step.effect, Consult):
            event = ev.StepResumed(run.id, step.id) if step.waiting_for else ev.StepStalled(run.id, step.id, "tools", 1)
            return lambda draft: draft.add(event)
        outcome = self._failure(step.effect) or self._result(step.effect, self._read[run.id, step.id])
        field = "error" if isinstance(outcome, Failure) else "result"
        return self._receive(Report(run.id, step.id, step.attempt, **{field: outcome}))

    def _receive(self, command):
        return lambda draft: admission.admit(draft, next(self._sequences), command)

    def _start(self):
        options = self.maybe(self.choice(OPTIONS), 0.4) or Options()
        input = {"order": 17} if isinstance(options.action, UseTool) else self.choice(INPUTS)
        return Start(input, None, self.maybe("ann", 0.15), {"n": self.random()}, options)

    def _interference(self, thread):
        dice, alarms = self.random(), admission.alarms(thread)
        if dice < 0.02:
            return Cancel(self.choice([*thread.runs, *thread.queue * 3, "no such run"]))
        if dice < 0.04:
            return Pause(self.choice(thread.queue), "bob", "Just checking.")
        if dice < 0.07 and alarms:
            return self.choice(alarms)
        if dice > 0.9 and thread.unheard:
            return Report(*self.choice(thread.unheard), ToolOutput((Text("late"),)))
        return None

    def _answer(self, run, ask):
        signature = {"by": self.maybe("bob"), "reason": self.maybe("It seemed right.")}
        if ask.reason == "paused":
            return Resume(run.id, **signature)
        answers = {
            "approval": [{"approve": True}, {"approve": True, "arguments": {"order": 18}}, {"approve": False}],
            "question": [{"text": "Because."}, {"approve": False}],
            "budget": [{"approve": True}, {"tokens": 500, "cost": 0.5}, {"approve": False}],
            "unknown_outcome": [{"resolve": "retry"}, {"resolve": "fail"}, {"resolve": "result", "result": {"a": 1}}],
            "parked": [{"resolve": "retry"}, {"resolve": "fail"}],
            "code_changed": [{"resolve": "retry"}, {"resolve": "fail"}],
        }
        return Answer(ask.id, **self.choice(answers[ask.reason]), **signature)

    def _failure(self, effect):
        if isinstance(effect, Consult):
            return self.maybe(Failure("hook_failed", "It raised."), 0.01)
        codes = [UNKNOWN_OUTCOME, UNKNOWN_OUTCOME, "broken"]
        if isinstance(effect, CallModel | Summarise):
            codes += [OVERFLOW, OVERFLOW, *([OVER_BUDGET] * 2 if effect.allowance else [])]
        return self.maybe(Failure(self.choice(codes), "It went wrong."), 0.22)

    def _result(self, effect, state):
        match effect:
            case CallModel() | Summarise():
                return self._reply(effect)
            case Consult():
                return self._ruling(effect.phase, state)
            case Fetch():
                return Fetched(messages=EXCHANGE) if effect.what == "prompt" else Fetched([{"uri": "file:///a"}])
            case ListTools():
                return ToolList(())
            case CallTool() if self.random() < 0.1:
                return Question("Which card?", self.maybe({"type": "object"}))
        text = f"result {self.random()}" * self.choice([1, 1, 20, 300])
        return ToolOutput((Text(text),), self._patch(state))

    def _reply(self, effect):
        tools = self.choices(self.tools, k=self.choice([0, 0, 1, 1, 2, 3, 11]) if isinstance(effect, CallModel) else 0)
        cost, cached = self.choice([None, 0.0, 0.1, 0.2, 1.5e-7]), self.choices([0, 1, 7], k=2)
        reply = model_reply(
            tools, self.choice(["Let me see.", "Hmm. " * 80, "{}"]), self.randint(9, 999), cost, *cached
        )
        is_cut = effect.allowance and self.random() < 0.1
        return replace(reply, finish="budget" if is_cut else reply.finish, window=self.maybe(2000, 0.05))

    def _ruling(self, phase, state):
        changes = {
            "run_start": {"input": "Rewritten."},
            "before_model": {"prompt": Prompt(AGENT.models[0], "Be brief.")},
            "before_tool": {"arguments": {"order": 19, "question": "How?"}},
            "after_model": {"text": "Redacted. " * 50},
            "after_tool": {"text": "Redacted.", "is_error": self.random() < 0.5},
            "run_end": {"text": "Sorry.", "output": {"amended": True}},
        }
        ruling = Ruling(**self.maybe(changes.get(phase), 0.2) or {}, patch=self.maybe(self._patch(state), 0.3) or ())
        if self.random() < (0.4 if phase == "before_tool" else 0.1):
            verdict = self.choice(VERDICTS.get(phase, ["stop", "block"]))
            ruling = replace(ruling, verdict=verdict, reason="A rule says so.", timeout=self.maybe(9))
        if self.random() < 0.1:
            ruling = replace(ruling, reminders=("Be kind.",), metrics={"score": 0.5})
        return ruling if ruling == Ruling() else replace(ruling, by=("Audit",))

    def _patch(self, state):
        after = copy.deepcopy(state)
        match self.randrange(7):
            case 0 | 1:
                after["count"] = after.get("count", 0) + 1
            case 2 if isinstance(after.get("cart"), dict):
                after["cart"].setdefault("items", []).append(self.choice(["pen", None, ["a", 1], {"n": 1}]))
            case 3:
                after[self.choice(["cart", "a/b~", "-", "0", "", "~1"])] = self.choice([None, {"-": 1}, {"-": 2}, [1]])
            case 4 if after:
                del after[self.choice(list(after))]
        return difference(state, after)
