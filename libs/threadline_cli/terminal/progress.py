"""What a run is doing, as it does it."""

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from threadline.calls import Delta
from threadline.core import events as ev
from threadline.core.runs import Run
from threadline.core.steps import CallAgent, CallTool, ModelReply, ToolOutput, Value
from threadline.core.values import as_text
from threadline_cli.terminal.output import err, notice, one_line, printable
from threadline_cli.terminal.timeline import MAX_SUMMARY_CHARACTERS, call_text

MAX_DRAFT_CHARACTERS = 8000
FRAMES_PER_SECOND = 15


class Notices:
    """For a pipe: says only why a run is held up, which a log should show."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self.last_event: int | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def show(self, item: ev.Entry | Delta | Run) -> None:
        if isinstance(item, Run):
            if item.waiting_for and item.waiting_for != (self.run and self.run.waiting_for):
                notice(f"Waiting for {item.waiting_for}.")
            self.run = item


class LiveProgress(Notices):
    """For a terminal: a line for each tool call and child, above a draft and a spinner, which are then erased.

    A draft is never left on the screen, since its pieces may be lost or taken back. The committed reply is printed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tools: dict[str, str] = {}
        """The name of each step's tool or child."""
        self._suspended: set[str] = set()
        self._progress: dict[str, str] = {}
        """By step. Replaced and never changed, since another thread draws it."""
        self._draft = ""
        self._draft_of: tuple[str, int, str] = ("", 0, "text")
        self._spinner = Spinner("dots", style="cyan")

    def __enter__(self) -> None:
        self._live = Live(
            console=err,
            get_renderable=self._frame,
            transient=True,
            refresh_per_second=FRAMES_PER_SECOND,
            redirect_stdout=False,
        )
        self._live.start()

    def __exit__(self, *_: object) -> None:
        self._draft = ""
        self._live.stop()

    def show(self, item: ev.Entry | Delta | Run) -> None:
        if isinstance(item, Run):
            self.run = item
        elif isinstance(item, Delta) and item.kind == "progress":
            self._progress = self._progress | {item.step: item.text}
        elif isinstance(item, Delta):
            source = (item.step, item.attempt, item.kind)
            kept = self._draft if source == self._draft_of else ""
            self._draft, self._draft_of = (kept + item.text)[-MAX_DRAFT_CHARACTERS:], source
        else:
            self.last_event = item.id
            self._record(item.event)

    def _record(self, event: ev.Event) -> None:
        if isinstance(event, ev.StepCompleted | ev.StepFailed | ev.StepLost | ev.StepSuspended):
            self._progress = {step: text for step, text in self._progress.items() if step != event.step}
        match event:
            case ev.StepCompleted(result=ModelReply(message=message)):
                self._draft = ""
                if message.calls and message.text.strip():
                    notice(message.text.strip())
            case ev.StepStarted(effect=CallTool() as call):
                self._tools[event.step] = call.tool
                _line("→", call_text(call.tool, call.arguments), "cyan")
            case ev.StepStarted(effect=CallAgent() as child):
                self._tools[event.step] = child.agent
                _line("→", f"{child.agent}: {as_text(child.input)}", "cyan")
            case ev.StepCompleted(result=Value(value=value)) if event.step in self._tools:
                _line("←", f"{self._tools[event.step]}: {as_text(value)}", "dim")
            case ev.StepCompleted(result=ToolOutput() as output) if "/" not in event.step or event.step in self._tools:
                _line("←", f"{self._tools.get(event.step, 'tool')}: {output.text}", "dim")
            case ev.StepSupplied():
                _line("←", f"{event.tool}: {event.result.text}", "dim")
            case ev.RunJoined():
                _line("↳", f"The run {event.leader} is under way, and takes this message too.", "dim")
            case ev.StepSuspended():
                self._suspended.add(event.step)
            case ev.StepRetried() if event.step in self._suspended:
                self._suspended.remove(event.step)  # It only goes on with its answer.
            case ev.StepFailed():
                self._draft = ""
                if event.step in self._tools:
                    _line("✗", f"{self._tools[event.step]}: {event.error.message}", "red")
            case ev.StepSkipped():
                _line("✗", f"{event.tool}: {event.error.message}", "red")
            case ev.StepRetried():
                self._draft = ""
                _line("↻", f"{self._tools.get(event.step, 'the model')}: attempt {event.attempt}", "yellow")

    def _frame(self) -> RenderableType:
        run = self.run
        doing = "sending" if run is None else run.status if run.phase == "idle" else run.phase.replace("_", " ")
        if run and run.waiting_for:
            doing = f"waiting for {run.waiting_for}"
        self._spinner.text = Text(one_line(doing, MAX_SUMMARY_CHARACTERS), style="dim")
        draft = Text(printable(self._draft), style="dim italic" if self._draft_of[2] == "reasoning" else "")
        lines = list(draft.wrap(err, err.width)) if draft else []
        parts = [*(run.statuses.items() if run else ())]
        for part, text in parts + [(self._tools.get(step, "tool"), text) for step, text in self._progress.items()]:
            line = one_line(f"… {part}: {text}", MAX_SUMMARY_CHARACTERS)
            lines.append(Text(line, style="dim", no_wrap=True, overflow="ellipsis"))
        # What scrolls off the screen cannot be erased, so only the end is shown.
        return Group(*lines[-max(1, err.height - 4) :], self._spinner)


def _line(mark: str, text: str, style: str) -> None:
    err.print(f"{mark} {one_line(text, MAX_SUMMARY_CHARACTERS)}", style=style)
