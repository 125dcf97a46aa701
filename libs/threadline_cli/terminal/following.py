"""Seeing a run through: its progress, its questions, Ctrl-C, and its outcome."""

import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

from threadline.client import BlockingClient
from threadline.client.answers import Deciding
from threadline.client.runs import Update
from threadline.core.runs import Run
from threadline.errors import ConflictError, InvalidError
from threadline_cli.exits import Exit
from threadline_cli.signing import signature
from threadline_cli.terminal import questions
from threadline_cli.terminal.output import notice, print_answer, print_json
from threadline_cli.terminal.progress import LiveProgress, Notices

_CUT_SHORT = {
    "length": "The answer was cut off at the model's token limit. Raise `max_tokens` in the agent's params.",
    "refusal": "The model refused to answer.",
}


class Outcome(NamedTuple):
    code: Exit
    run: Run | None
    """None if Ctrl-C came before the run was sent."""


def on_a_terminal() -> bool:
    return sys.stdout.isatty() and sys.stderr.isatty()


def follow(
    client: BlockingClient, updates: Iterator[Update], *, as_json: bool = False, by: str | None = None
) -> Outcome:
    """Shows a run until it ends, or waits for a person who does not answer here."""
    is_live = on_a_terminal() and not as_json
    can_ask = is_live and sys.stdin.isatty()
    progress = LiveProgress() if is_live else Notices()
    try:
        while True:
            with progress:
                for update in updates:
                    progress.show(update)
            run = progress.run
            assert run is not None
            if not (run.waiting and can_ask and _answer_here(client, run, by)):
                break
            updates = client.watch(run.thread, run.id, after=progress.last_event)
    except KeyboardInterrupt:
        if progress.run is not None:
            _report(cancel(client, progress.run.thread, progress.run.id), as_json)
        return Outcome(Exit.INTERRUPTED, progress.run)
    # The one that was left for later is on the screen already.
    for item in run.waiting:
        if not (can_ask and item is run.waiting[0]):
            questions.describe(item)
        notice(f"Answer with: {questions.how_to_answer(item)}")
    return Outcome(_report(run, as_json), run)


def cancel(client: BlockingClient, thread: str, id: str) -> Run:
    run = client.cancel(thread, id)
    if not run.has_ended:
        command = shlex.join(["threadline", "events", thread, "--follow"])
        notice(f"The cancellation is stored, and takes effect when a worker reads it. See: {command}")
    return run


def _answer_here(client: BlockingClient, run: Run, by: str | None) -> bool:
    item = run.waiting[0]
    while (decision := questions.ask(item)) is not None:
        signed: Deciding = {**decision, **signature(by, decision.get("reason"))}
        try:
            client.answer(item.thread, item.id, **signed)
        except InvalidError as error:
            notice(str(error), "red")
            continue
        except ConflictError as error:  # It has expired, someone was quicker, or the tool's own result came late.
            notice(f"Your answer was not used: {error}", "yellow")
            return item not in client.get(run.thread, run.id).waiting
        return True
    return False


def _report(run: Run, as_json: bool) -> Exit:
    if as_json:
        print_json(run)
    elif run.status == "completed":
        print_answer(run.output)
    match run.status:
        case "completed":
            if run.stop_reason in _CUT_SHORT:
                notice(_CUT_SHORT[run.stop_reason], "yellow")
            return Exit.OK
        case "failed":
            assert run.error is not None
            notice(f"The run failed ({run.error.code}): {run.error.message}", "red")
            notice(f"See: {shlex.join(['threadline', 'show', run.thread, '--tree'])}")
            return Exit.FAILED
        case "cancelled":
            notice("The run was cancelled.", "yellow")
            return Exit.CANCELLED
    return Exit.WAITING
