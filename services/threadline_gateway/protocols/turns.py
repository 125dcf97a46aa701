"""A caller's turn in a protocol that has only messages: it answers the thread's question, or else starts a run."""

from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any, Unpack

import msgspec

from threadline.client import Client
from threadline.client.answers import Deciding
from threadline.client.requests import Asking
from threadline.client.runs import watching
from threadline.client.watch import Watch
from threadline.core.runs import Run, Waiting, view
from threadline.core.thread import Thread
from threadline.core.values import as_text
from threadline.errors import ConflictError, InvalidError, NotFoundError
from threadline_gateway.answering import answer_as
from threadline_gateway.context import Context
from threadline_gateway.protocols.happenings import Ended
from threadline_gateway.protocols.narration import Narration, narrate, narrate_new

NOW = 2**63
"""As `after`, it leaves out all that has happened so far."""


async def take_turn(context: Context, agent: str, input: Any, **asking: Unpack[Asking]) -> Narration:
    """`thread` and `id` must be given. A repeat with the same `id` is harmless, whichever it turned out to be."""
    thread, id = str(asking["thread"]), str(asking["id"])
    async with watching(context.client, thread) as watch:
        is_new_message = watch.fold.agent == agent and not _has_run(watch, id)
        past = watch.fold.thread
        waiting = view(past, agent, past.current).waiting if past.current else []
        question = is_new_message and (answered_by(past, id) or first_question(waiting))
    if question:
        if asking.get("attachments"):
            raise InvalidError("This message answers the agent's question, so it cannot have attachments.")
        return await reply(context, thread, question, input, id)
    if is_new_message and waiting:  # It would otherwise sit in the thread's queue, perhaps for days, with no word.
        raise ConflictError(f"The thread takes no message now, and no message can decide this. {what_waits(waiting)}")
    return await narrate_new(context.client, agent, input, **asking)


def _has_run(watch: Watch, id: str) -> bool:
    with suppress(NotFoundError):
        watch.find(id)
        return True
    return False


def first_question(waiting: Sequence[Waiting]) -> str | None:
    return next((item.id for item in waiting if item.kind == "question"), None)


def answered_by(thread: Thread, message: str) -> str | None:
    """The question that this message has answered already. A repeat must not answer the next one."""
    reason = _reason(message)
    return next((id for id, (_, answer) in thread.asked.items() if answer and answer.reason == reason), None)


def _reason(message: str) -> str:
    return f"The message {message} answered this."


async def reply(context: Context, thread: str, question: str, answer: Any, message: str) -> Narration:
    """Text that is a JSON object fills in a form."""
    decision: Deciding = {"text": answer} if isinstance(answer, str) else {"result": answer}
    if isinstance(answer, str) and await _is_form(context.client, thread, question):
        with suppress(msgspec.DecodeError, RecursionError):
            decision = {"result": msgspec.json.decode(answer, type=dict[str, Any])}
    decision["reason"] = _reason(message)
    run = await answer_as(context, thread, question, **decision)
    return await narrate(context.client, thread, run.id, after_asking=[question])


async def _is_form(client: Client, thread: str, question: str) -> bool:
    async with watching(client, thread) as watch:
        if found := watch.fold.thread.open_ask(question):
            return found[2].schema is not None
        _, earlier = watch.fold.thread.asked.get(question, (None, None))
        return earlier is not None and earlier.result is not None


async def outcome(narration: Narration) -> Run:
    async with aclosing(narration):
        async for happening in narration:
            if isinstance(happening, Ended):
                return happening.run
    raise AssertionError("A narration always ends with its run.")


def what_waits(waiting: Sequence[Waiting]) -> str:
    """In words for whoever is chatting. Only the question that their next message would answer is put."""
    question = first_question(waiting)
    return "\n\n".join(_in_words(item) for item in waiting if item.id == question or item.kind != "question")


def _in_words(item: Waiting) -> str:
    if item.kind == "question":
        return item.text if item.schema is None else f"{item.text}\nAnswer with JSON that fits: {as_text(item.schema)}"
    return f"Waiting for a person to decide ({item.kind.replace('_', ' ')}): {in_full(item)}"


def in_full(item: Waiting) -> str:
    """Whoever approves a call must see its arguments."""
    has_arguments = item.kind == "approval" and item.arguments
    return f"{item.text} Arguments: {as_text(item.arguments)}" if has_arguments else item.text
