"""A thread's events, each as one line for a person."""

from datetime import date, datetime
from typing import Any

from rich.text import Text

from threadline.core import events as ev
from threadline.core import steps
from threadline.core.messages import Usage
from threadline.core.values import Failure, as_text
from threadline.logs import escape
from threadline_cli.terminal.output import as_json, one_line, out

MAX_SUMMARY_CHARACTERS = 200

_STYLES: dict[type[ev.Event], str] = {
    ev.RunCompleted: "green",
    ev.RunFailed: "red",
    ev.StepFailed: "red",
    ev.StepSkipped: "red",
    ev.CommandRejected: "red",
    ev.RunCancelled: "yellow",
    ev.StepLost: "yellow",
    ev.StepStalled: "yellow",
    ev.StepReportedLate: "yellow",
}


class Timeline:
    """A terminal gets a heading where the day or the thread changes. In a pipe, each line stands by itself."""

    def __init__(self) -> None:
        self._heading: tuple[date, tuple[str, str] | None] = date.today(), None

    def print(self, entry: ev.Entry, took: float | None, source: tuple[str, str] | None) -> None:
        """`source` is a thread and its agent."""
        if not out.is_terminal:
            print_row(entry, took, f"{escape(source[0]):<30}  {escape(source[1]):<12}  " if source else "")
            return
        day = date.fromtimestamp(entry.at)
        if day != self._heading[0]:
            out.print(f"{day:%A %Y-%m-%d}", style="bold")
        if source is not None and source != self._heading[1]:
            out.print(
                Text.assemble((escape(source[1]), "bold blue"), (f"  {escape(source[0])}", "dim")), soft_wrap=True
            )
        self._heading = day, source
        print_row(entry, took)


def print_row(entry: ev.Entry, took: float | None = None, prefix: str = "") -> None:
    event = entry.event
    # A question about a step, such as 1.1/approval, is shown under that step's number.
    step = event.step.partition("/")[0] if isinstance(event, ev.StepEvent) else ""
    clock = datetime.fromtimestamp(entry.at).time().isoformat("milliseconds")
    row = Text.assemble(
        (f"{prefix}{entry.id:>3}  {clock}  ", "dim"),
        (f"{ev.type_of(event):<14}  ", _STYLES.get(type(event), "cyan")),
        (f"{one_line(step, 40):<4} {'' if took is None else duration(took):>6}  ", "dim"),
        one_line(summary(event), MAX_SUMMARY_CHARACTERS),
    )
    row.rstrip()
    if out.is_terminal:
        row.truncate(out.width, overflow="ellipsis")
        out.print(row, soft_wrap=True)
    else:
        print(row.plain, flush=True)  # Many times quicker, which a reader of the whole bus needs.


def duration(seconds: float) -> str:
    """In at most six characters, up to 100 days."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.2f}s" if seconds < 9.995 else f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, days = minutes // 60, minutes // 1440
    if days:
        return f"{days}d{hours % 24:02}h"
    return f"{hours}h{minutes % 60:02}m" if hours else f"{minutes}m{rest:02}s"


def call_text(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={as_json(value)}' for name, value in arguments.items())})"


def summary(event: ev.Event) -> str:
    match event:
        case ev.RunQueued():
            attached = "".join(f" [{each.name or each.media_type}]" for each in event.options.attachments)
            return as_text(event.input) + attached + (f" (from {event.user})" if event.user else "")
        case ev.RunStarted() | ev.RunCancelled():
            return event.run
        case ev.RunCompleted():
            return as_text(event.output)
        case ev.PromptSet(prompt=prompt):
            return prompt.model + (f" with {', '.join(tool.name for tool in prompt.tools)}" if prompt.tools else "")
        case ev.MessageAdded():
            return f"{event.message.role} ({event.reason}): {event.message.text}"
        case ev.HistorySet():
            return f"{len(event.messages)} messages"
        case ev.RunJoined():
            return f"{event.run} is answered by {event.leader}"
        case ev.HistoryCompacted():
            return f"a summary stands for messages {event.since + 1} to {event.until}"
        case ev.WindowSet():
            return f"requests to {event.model} are fitted to {event.tokens} tokens"
        case ev.StateChanged():
            return ", ".join(f"{each['op']} {each['path']} {as_json(each.get('value', ''))}" for each in event.patch)
        case ev.StateConflicted(conflict=conflict):
            wanted, found = as_json(conflict.wanted), as_json(conflict.found)
            return f"{conflict.step} wanted {wanted} at {conflict.path}, and found {found}"
        case ev.StepSuspended():
            return event.question.text
        case ev.StepCompleted(result=steps.Decision() as decision):
            return _decided(event.step, decision)
        case ev.TimerFired():
            return "the time is up"
        case ev.StepStarted():
            return _effect(event.effect)
        case (
            ev.StepCompleted(result=result)
            | ev.StepReportedLate(result=result)
            | ev.StepHeld(result=result)
            | ev.StepSupplied(result=result)
        ) if result:
            return _result(result)
        case ev.StepSkipped():
            return f"{event.tool}: {event.error.message}"
        case ev.StepCharged():
            return f"the child spent {spent(event.usage)}"
        case ev.HandedOff():
            return f"{event.agent} answers from here on"
        case ev.SignalReceived():
            return event.name + ("" if event.value is None else f": {as_text(event.value)}")
        case ev.Adopted():
            return f"taken over from another log, by {'an import' if event.cause == 'import' else 'a restore'}"
        case ev.Forked():
            return f"from {event.thread} at event {event.event}"
        case ev.OutboxSent():
            return f"{event.count} to its parent or children"
        case ev.StepLost():
            return event.reason
        case ev.StepRetried():
            return f"attempt {event.attempt}"
        case ev.StepStalled():
            return f"waiting for {event.waiting_for}"
        case ev.TimerSet():
            return f"until {datetime.fromtimestamp(event.due):%Y-%m-%d %H:%M:%S}"
    error = getattr(event, "error", None)
    return f"{error.code}: {error.message}" if isinstance(error, Failure) else ""


def _effect(effect: steps.Effect) -> str:
    match effect:
        case steps.CallModel():
            return "ask the model"
        case steps.Summarise():
            return "summarise the conversation"
        case steps.Consult():
            return f"run the {effect.phase} hooks"
        case steps.CallTool():
            return f"call {call_text(effect.tool, effect.arguments)}"
        case steps.CallAgent():
            return f"run {effect.agent} on {effect.thread}: {as_text(effect.input)}"
        case steps.HandOff():
            return f"hand off to {effect.agent}"
        case steps.Generate():
            return f"ask {effect.prompt.model}: {effect.messages[-1].text if effect.messages else ''}"
        case steps.Compute():
            return f"call the function {effect.name}"
        case steps.Sleep():
            return "sleep"
        case steps.AwaitSignal():
            return f"wait for the signal {effect.name}"
        case steps.Keep():
            return f"record {effect.name}"
        case steps.Reconcile():
            return f"find out whether {effect.tool} took effect"
        case steps.ListTools():
            return f"list the tools of {effect.toolbox}"
        case steps.Fetch():
            return f"fetch the {f'{effect.what} {effect.name}'.strip()} of {effect.toolbox}"
        case steps.Ask():
            about = (
                call_text(effect.tool, effect.arguments or {}) if effect.reason == "approval" and effect.tool else ""
            )
            return f"ask a person: {effect.reason.replace('_', ' ')} {effect.id}: {about or effect.text}"


def _decided(step: str, decision: steps.Decision) -> str:
    """Who and why come before any long value, since the line may be cut."""
    value: object = None
    if decision.approve is False:
        did = "declined" if "/question" in step else "denied"
    elif decision.arguments is not None:
        did, value = "approved other arguments", decision.arguments
    elif decision.approve:
        did = "resumed the run" if step.startswith("paused/") else "approved"
    elif decision.tokens or decision.cost:
        amounts = (decision.tokens and f"{decision.tokens} tokens", decision.cost and f"${decision.cost:g}")
        did = f"added {' and '.join(each for each in amounts if each)}"
    elif decision.resolve in ("retry", "fail"):
        did = f"chose to {decision.resolve}"
    else:
        did = "supplied the result" if decision.resolve else "answered"
        value = decision.result if decision.text is None else decision.text
    why = f" ({decision.reason})" if decision.reason else ""
    return f"{decision.by or 'a person'} {did}{why}{'' if value is None else f': {as_text(value)}'}"


def spent(usage: Usage) -> str:
    cached = f" of which {usage.cache_read_tokens} cached" if usage.cache_read_tokens else ""
    return f"{usage.input_tokens} tokens in{cached}, {usage.output_tokens} out, {_cost(usage.cost)}"


def _cost(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    return "under $0.000001" if 0 < dollars < 0.000001 else f"${dollars:.6f}"


def _ruled(ruling: steps.Ruling) -> str:
    subjects = ("input", "prompt", "arguments", "text", "output")
    notes = [f"set the {name}" for name in subjects if getattr(ruling, name) is not None]
    notes += ["changed the state"] * bool(ruling.patch) + ["added a reminder"] * bool(ruling.reminders)
    if ruling.verdict != "pass" or not notes:
        notes.insert(0, f"{ruling.verdict} ({ruling.reason})" if ruling.reason else ruling.verdict)
    return f"{', '.join(ruling.by)}: {', '.join(notes)}".removeprefix(": ")


def _result(result: steps.Result) -> str:
    match result:
        case steps.ModelReply(message=message, usage=usage):
            said = f"wants {', '.join(call.name for call in message.calls)}" if message.calls else "answered"
            return f"{message.model or 'the model'} {said} ({spent(usage)})"
        case steps.Ruling():
            return _ruled(result)
        case steps.ToolOutput() | steps.Question():
            return result.text
        case steps.Value():
            return "" if result.value is None else as_text(result.value)
        case steps.ToolList():
            return "unchanged" if result.tools is None else ", ".join(tool.name for tool in result.tools)
        case steps.Fetched():
            return f"{len(result.messages)} messages" if result.messages else as_text(result.value)
        case steps.Decision():
            return _decided("", result)
