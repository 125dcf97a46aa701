"""One event of a thread: what the thread held there, or what a model was sent."""

from threadline.core import events as ev
from threadline.core.steps import CallModel, Generate, Summarise
from threadline.errors import InvalidError
from threadline.past.recording import Recording
from threadline_cli.terminal import transcript
from threadline_cli.terminal.output import out, print_json
from threadline_cli.terminal.timeline import print_row

MAX_SUGGESTED = 10


def show_moment(recording: Recording, id: int, *, as_json: bool) -> None:
    there, name = recording.at(id), recording.address.thread
    if as_json:
        print_json({"thread": name, "event": id, "messages": there.messages, "state": there.state})
        return
    transcript.print_title(
        name, f"{there.speaker or recording.agent or 'no agent'}, after event {id} of {recording.last}"
    )
    if id:
        out.print()
        print_row(recording.entry(id))
    transcript.print_messages("Conversation", there.messages)
    if summary := there.summary:
        transcript.print_messages(
            f"In requests, for messages {summary.since + 1} to {summary.until}", [summary.message]
        )
    transcript.print_value("State", there.state)


def show_request(recording: Recording, id: int, *, as_json: bool) -> None:
    id, call = _model_call(recording, id)
    prompt, messages = recording.request(id)
    name, digest = recording.address.thread, None if isinstance(call, Generate) else call.digest
    if as_json:
        print_json({"thread": name, "event": id, "digest": digest, "prompt": prompt, "messages": messages})
        return
    proof = f"rebuilt, and true to its digest {digest}" if digest else "as it is recorded, whole"
    transcript.print_title(name, f"the request of event {id}, {proof}")
    transcript.print_request(prompt, messages)


def _model_call(recording: Recording, id: int) -> tuple[int, CallModel | Summarise | Generate]:
    """Any event of a call stands for it, such as its reply."""
    asked, calls = recording.entry(id).event, []
    for entry in recording.entries():
        event = entry.event
        if isinstance(event, ev.StepStarted) and isinstance(event.effect, CallModel | Summarise | Generate):
            calls.append((entry.id, event, event.effect))
    for start, started, call in reversed(calls):
        if start <= id and isinstance(asked, ev.StepEvent) and (asked.run, asked.step) == (started.run, started.step):
            return start, call
    near = sorted(sorted((start for start, *_ in calls), key=lambda start: abs(start - id))[:MAX_SUGGESTED])
    hint = f"Try {', '.join(map(str, near))}." if near else "This thread has none. `show --tree` has its children's."
    raise InvalidError(f"Event {id} is {ev.type_of(asked)}, and no part of a model call. {hint}")
