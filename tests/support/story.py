"""A thread told step by step, with no bus: send a command, see the events."""

import itertools
import json

from threadline.core import admission
from threadline.core.commands import Answer, Report, Start
from threadline.core.draft import Draft
from threadline.core.events import type_of
from threadline.core.loop.definition import Definition
from threadline.core.loop.queueing import advance
from threadline.core.messages import Message, Text, ToolCall, Usage
from threadline.core.runs import view
from threadline.core.steps import UNKNOWN_OUTCOME, ModelReply, ToolOutput, ToolSpec
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure
from threadline_agent.outputs import OutputReader

UNKNOWN = Failure(UNKNOWN_OUTCOME, "It timed out.")


def spec(name, **options):
    return ToolSpec(name, "", {"type": "object"}, **options)


def definition(*tools, instruction="Help.", max_iterations=10, **options):
    read_output = OutputReader(options.get("output_schema"))
    return Definition("support", ("p.m",), instruction, read_output, max_iterations, tools, **options)


def output(text):
    return ToolOutput((Text(text),))


def reply(text="", *calls, finish=None):
    """Each call is a name, or a name and its arguments."""
    parts = [Text(text)] if text else []
    for index, call in enumerate(calls):
        name, arguments = (call, {}) if isinstance(call, str) else call
        parts.append(ToolCall(f"c{index}", name, arguments if isinstance(arguments, str) else json.dumps(arguments)))
    return ModelReply(Message("assistant", tuple(parts)), finish or ("tool_calls" if calls else "stop"), Usage(10, 5))


class Story:
    def __init__(self, *tools, **options):
        self.agent = definition(*tools, **options)
        self.thread = Thread(Address("tenant", "thread"))
        self.events = []
        self.last = []
        self.now = 100.0
        self._sequences = itertools.count(1)

    def send(self, command):
        """Gives the new events as `type` or `type step`."""
        return self.decide(lambda draft: admission.admit(draft, next(self._sequences), command))

    def decide(self, first):
        draft = Draft(self.thread, self.now, self.agent.hooks)
        first(draft)
        advance(draft, self.agent)
        self.events += draft.events
        self.last = draft.events
        return [f"{type_of(event)} {getattr(event, 'step', '')}".strip() for event in draft.events]

    def start(self, run="r", text="Hi"):
        return self.send(Start(text, run))

    def report(self, step, outcome, attempt=1, run="r"):
        field = "error" if isinstance(outcome, Failure) else "result"
        return self.send(Report(run, step, attempt, **{field: outcome}))

    def calling(self, *calls, **options):
        self.start()
        return self.report("1", reply("", *calls, **options))

    def answer(self, index=0, **answer):
        return self.send(Answer(self.run().waiting[index].id, **answer))

    def run(self, id="r"):
        return view(self.thread, "support", self.thread.runs[id])

    @property
    def results(self):
        """The last tool results in the conversation, as (text, is_error)."""
        message = next(message for message in reversed(self.thread.messages) if message.role == "tool")
        return [(part.parts[0].text, part.is_error) for part in message.parts]
