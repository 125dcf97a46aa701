"""A whole thread as a chat shows it: blocks that are added and then change in place.

`protocols.narration` tells one run to a client that can only append. A page shows every run, with who said and decided
what, and can redraw a block. So one that is opened in the middle of an answer shows the rest of it as it comes.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from threadline.calls import Delta
from threadline.core import events as ev
from threadline.core import steps
from threadline.core.run_state import CANCELLED
from threadline.core.runs import Waiting, waiting_item
from threadline.core.values import as_text, digest
from threadline_gateway.protocols.writing import arguments_of, reasoning_in, withdraws

MAX_BLOCKS = 300
"""Beyond this many, the oldest that have settled are let go."""

GAP = "\N{HORIZONTAL ELLIPSIS} "


@dataclass
class Block:
    id: str
    kind: Literal["input", "reply", "output", "call", "wait", "note", "void"]
    run: str = ""
    status: str = "completed"
    title: str = ""
    text: str = ""
    reasoning: str = ""
    value: Any = None
    """An input, an output, or a call's arguments."""
    child: str | None = None
    item: Waiting | None = None
    decision: steps.Decision | None = None
    attempt: int = 0
    heard: dict[str, int] = field(default_factory=dict)
    """How much of its text and of its reasoning the model has written, as far as deltas have told."""

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "running", "waiting", "lost")


def block_id(run: str, step: str) -> str:
    return f"b{digest((run, step))[:20]}"


class Transcript:
    """It never reads what hooks have yet to pass."""

    def __init__(self, thread: str, after: int = 0) -> None:
        self.thread = thread
        self.position = 0
        self.agent: str | None = None
        self.user: str | None = None
        self.blocks: dict[str, Block] = {}
        self.is_abridged = False
        self.going: dict[str, None] = {}
        """The runs that have not ended, in order."""
        self.waiting_for: str | None = None
        self._after = after
        self._changed: set[str] = set()
        self._speaker: str | None = None
        self._is_typed = False
        self._answers: dict[str, Block] = {}
        """Each run's last reply, if that has text and no calls."""
        self._followers: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        return any(block.kind == "wait" and block.is_open for block in self.blocks.values())

    def take_changes(self) -> list[Block]:
        """Since the last call or, at first, since the event `after`."""
        changed, self._changed = self._changed, set()
        return [block for block in self.blocks.values() if block.id in changed]

    def read(self, commit: ev.Commit) -> None:
        self.agent = commit.agent
        for entry in ev.entries(commit):
            self.position = entry.id
            if isinstance(entry.event, ev.StepEvent):
                self._read_step(entry.event, entry.at)
            else:
                self._read(entry.event)
        settled = (block.id for block in self.blocks.values() if not block.is_open)
        for id in list(islice(settled, max(len(self.blocks) - MAX_BLOCKS, 0))):
            del self.blocks[id]
            self.is_abridged = True

    def hear(self, delta: Delta) -> None:
        block = self.blocks.get(block_id(delta.run, delta.step))
        if block is None or not block.is_open or delta.attempt < block.attempt:
            return
        self._changed.add(block.id)
        if delta.kind == "reset" or delta.attempt > block.attempt:
            self._change(block, attempt=delta.attempt, text="", reasoning="", heard={})
        if delta.kind == "progress":
            self._change(block, text=delta.text)
        elif delta.kind == "reasoning" or (delta.kind == "text" and not self._is_typed):
            gap = "" if delta.offset == block.heard.get(delta.kind, 0) else GAP
            block.heard[delta.kind] = delta.offset + len(delta.text)
            self._change(block, **{delta.kind: getattr(block, delta.kind) + gap + delta.text})

    def _add(self, run: str, step: str, kind: Any, **fields: Any) -> None:
        id = block_id(run, step)
        self._change(self.blocks.setdefault(id, Block(id, kind, run)), **fields)

    def _change(self, block: Block | None, **fields: Any) -> None:
        if block is not None:
            vars(block).update(fields)
            if self.position > self._after:
                self._changed.add(block.id)

    def _find(self, run: str, step: str | None) -> Block | None:
        return self.blocks.get(block_id(run, step or ""))

    def _note(self, text: str, status: str = "completed") -> None:
        self._add("", str(self.position), "note", text=text, status=status)

    def _read(self, event: ev.Event) -> None:
        match event:
            case ev.RunQueued():
                self.going[event.run], self.user = None, event.user
                names = ", ".join(each.name or each.media_type for each in event.options.attachments)
                if event.options.action is None:
                    self._add(event.run, "input", "input", value=event.input, title=names, status="queued")
            case ev.RunStarted():
                self._change(self._find(event.run, "input"), status="completed")
            case ev.RunJoined():
                self._followers.add(event.run)
            case ev.MessageAdded(reason="input"):
                self._change(self._find(event.run, "input"), value=event.message.text)
            case ev.MessageAdded() if withdraws(event):
                self._change(self._answers.pop(event.run, None), kind="void")
            case ev.PromptSet():
                self._is_typed = event.prompt.output_schema is not None
            case ev.HandedOff():
                self._speaker = event.agent
                self._note(f"Handed to {event.agent}")
            case ev.HistorySet():
                self._note("The conversation was replaced")
            case ev.Forked():
                self._note(f"Forked from {event.thread} at event {event.event}")
            case ev.CommandRejected():
                self._note(event.error.message, "failed")
            case ev.RunCompleted() | ev.RunFailed() | ev.RunCancelled():
                self._end(event)

    def _end(self, event: ev.RunCompleted | ev.RunFailed | ev.RunCancelled) -> None:
        del self.going[event.run]
        self.waiting_for, answer = None, self._answers.pop(event.run, None)
        for block in self.blocks.values():
            if block.run == event.run and block.is_open:
                self._change(block, status="cancelled")
        if event.run in self._followers:
            self._followers.remove(event.run)  # The run that it joined tells how both ended.
        elif isinstance(event, ev.RunFailed):
            self._note(event.error.message, "failed")
        elif isinstance(event, ev.RunCancelled):
            self._note("Stopped")
        else:
            if withdraws(event, answer.text if answer else ""):
                self._change(answer, kind="void")
                self._add(event.run, "output", "output", value=event.output, title=self._speaker or self.agent)
            if event.stop_reason != "stop":
                self._note(f"Ended by {event.stop_reason}")

    def _read_step(self, event: ev.StepEvent, at: float) -> None:
        block = self._find(event.run, event.step)
        self.waiting_for = event.waiting_for if isinstance(event, ev.StepStalled) else None
        match event:
            case ev.StepStarted():
                self._begin(event, at)
            case ev.StepCompleted(result=steps.ModelReply() as reply) if block:
                self._give_reply(block, event, reply)
            case ev.StepCompleted(result=steps.Decision() as decision):
                self._change(block, status="completed", decision=decision)
            case ev.StepCompleted(result=steps.ToolOutput() as output) | ev.StepSupplied(result=output):
                self._change(block, status="completed", text=output.text)
            case ev.StepCompleted(result=steps.Value(value=value)):
                self._change(block, status="completed", text="" if value is None else as_text(value))
            case ev.StepFailed() | ev.StepSkipped() if block:
                self._fail(block, event)
            case ev.StepLost() if block and block.kind == "call":
                self._change(block, status="lost")
            case ev.StepRetried():
                self._change(block, status="running")

    def _begin(self, event: ev.StepStarted, at: float) -> None:
        run, step = event.run, event.step
        match effect := event.effect:
            case steps.CallModel():
                self._answers.pop(run, None)
                self._add(run, step, "reply", status="running", title=self._speaker or self.agent)
            case steps.CallTool():
                self._add(run, step, "call", status="running", title=effect.tool, value=effect.arguments)
            case steps.CallAgent():
                self._add(
                    run, step, "call", status="running", title=effect.agent, value=effect.input, child=effect.thread
                )
            case steps.Ask():
                self._add(run, step, "wait", status="waiting", item=waiting_item(self.thread, run, effect, at))

    def _give_reply(self, block: Block, event: ev.StepCompleted, reply: steps.ModelReply) -> None:
        message = reply.message
        self._change(
            block, status="completed", text="" if self._is_typed else message.text, reasoning=reasoning_in(message)
        )
        if block.text and not message.calls:
            self._answers[event.run] = block
        for index, call in enumerate(message.calls, 1):
            self._add(
                event.run, f"{event.step}.{index}", "call", status="queued", title=call.name, value=arguments_of(call)
            )

    def _fail(self, block: Block, event: ev.StepFailed | ev.StepSkipped) -> None:
        error = event.error
        status = error.code if error.code in (CANCELLED, "denied", "expired") else "failed"
        if block.kind != "reply":
            self._change(block, status=status, text=error.message)
        else:
            self._change(block, status=status, kind="void" if withdraws(event) else "reply")
