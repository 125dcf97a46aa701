"""A caller's message: it starts a task, or answers what one waits for."""

import base64
import mimetypes
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, structs

from threadline.client.runs import own_thread, watching
from threadline.core.messages import Media
from threadline.core.values import check_depth, digest
from threadline.errors import InvalidError
from threadline_gateway.answering import answer_as
from threadline_gateway.context import Context
from threadline_gateway.incoming import converted
from threadline_gateway.protocols.a2a.tasks import find_task
from threadline_gateway.protocols.jsonrpc import Json, RpcError
from threadline_gateway.protocols.narration import Narration, narrate, narrate_new
from threadline_gateway.protocols.turns import answered_by, first_question, reply
from threadline_gateway.runs import NewAnswer

UNSUPPORTED_OPERATION, CONTENT_TYPE_NOT_SUPPORTED = -32004, -32005
MAX_PARTS = 100

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)


class Part(Struct, rename="camel"):
    text: str | None = None
    data: Any = UNSET
    raw: str | None = None
    url: Annotated[str, Meta(pattern="^https?://")] | None = None
    filename: str = ""
    media_type: str = ""

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.text, self.raw, self.url)) + (self.data is not UNSET) != 1:
            raise ValueError("A part has one of text, data, raw and url")


class Message(Struct, rename="camel"):
    message_id: Annotated[str, Meta(min_length=1, max_length=256)]
    role: Literal["ROLE_USER", 1]
    parts: Annotated[list[Part], Meta(min_length=1, max_length=MAX_PARTS)]
    context_id: str = ""
    task_id: str = ""
    metadata: Json = {}


class _Decision(NewAnswer, kw_only=True):
    waiting: str


async def receive(context: Context, agent: str | None, message: Message, metadata: Json) -> Narration:
    """A repeat with the same `messageId` is harmless."""
    check_depth("data", [part.data for part in message.parts])
    if message.task_id:
        return await _answer(context, agent, message)
    context.caller.require("run")
    metadata = metadata | message.metadata
    agent = agent or await _chosen_agent(context, message, metadata)
    id = f"a2a-{digest((agent, message.message_id))}"
    return await narrate_new(
        context.client,
        agent,
        _input(message),
        thread=message.context_id or own_thread(id),
        id=id,
        metadata=metadata,
        attachments=[_media(part) for part in message.parts if part.text is None and part.data is UNSET],
    )


async def _chosen_agent(context: Context, message: Message, metadata: Json) -> str:
    if isinstance(named := metadata.get("agent"), str):
        return named
    if message.context_id:
        async with watching(context.client, message.context_id) as watch:
            if watch.fold.agent is not None:
                return watch.fold.agent
    if len(agents := [agent for agent in await context.client.agents() if not agent.stopped]) != 1:
        raise InvalidError("Name an agent as `agent` in the message's metadata, or send it to /a2a/NAME.")
    return agents[0].name


async def _answer(context: Context, agent: str | None, message: Message) -> Narration:
    run = await find_task(context.client, agent, message.task_id)
    if message.context_id not in ("", run.thread):
        raise InvalidError("That task belongs to another context.")
    if decisions := [_decision(part.data) for part in message.parts if _is_decision(part)]:
        answered = [each.pop("waiting") for each in decisions]
        async with watching(context.client, run.thread) as watch:
            askers = {watch.fold.thread.asked.get(id, [None])[0] for id in answered}
        if not askers <= {run.id, run.joined or run.id}:
            raise InvalidError("The task has never waited under that id. Its status lists what it waits for.")
        for id, decision in zip(answered, decisions, strict=True):
            await answer_as(context, run.thread, id, **decision)
        return await narrate(context.client, run.thread, run.id, after_asking=answered)

    id = f"a2a-{digest((message.task_id, message.message_id))}"
    async with watching(context.client, run.thread) as watch:
        question = answered_by(watch.fold.thread, id) or first_question(run.waiting)
    if question is None and run.waiting:
        example = f'{{"waiting": "{run.waiting[0].id}", "approve": true}}'
        raise InvalidError(f"Words cannot decide what this task waits for. Send a data part such as {example}.")
    if question is None:
        advice = "Leave out `taskId` to start another task in its context."
        raise RpcError(UNSUPPORTED_OPERATION, f"The task is {run.status}, and waits for no message. {advice}")
    if any(part.raw is not None or part.url for part in message.parts):
        raise RpcError(CONTENT_TYPE_NOT_SUPPORTED, "An answer to a question is text or data, and has no files.")
    return await reply(context, run.thread, question, _input(message), id)


def _is_decision(part: Part) -> bool:
    return isinstance(part.data, dict) and "waiting" in part.data


def _decision(data: Json) -> Json:
    return structs.asdict(converted(_with_integers(data), _Decision, "The decision is not valid"))


def _input(message: Message) -> Any:
    """Data alone is the input as it is. Beside text, or more data, it is written into the text as JSON."""
    said = [part for part in message.parts if part.text is not None or part.data is not UNSET]
    values = [_with_integers(part.data) if part.text is None else part.text for part in said]
    if len(values) == 1:
        return values[0]
    return "\n".join(each if isinstance(each, str) else msgspec.json.encode(each).decode() for each in values)


def _with_integers(value: Any) -> Any:
    """Protobuf has only doubles, so its clients send 17 as 17.0."""
    if isinstance(value, dict):
        return {key: _with_integers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_integers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _media(part: Part) -> Media:
    by_name = mimetypes.types_map.get("." + part.filename.rpartition(".")[2].lower(), "")
    kind = (part.media_type or by_name).partition(";")[0].strip()
    if not _MEDIA_TYPE.fullmatch(kind):
        raise RpcError(CONTENT_TYPE_NOT_SUPPORTED, "A file needs a `mediaType`, such as image/png.")
    try:
        # Protobuf's JSON allows either alphabet, with or without padding.
        raw = None if part.raw is None else part.raw.rstrip("=")
        data = None if raw is None else base64.b64decode(raw + "=" * (-len(raw) % 4), b"-_", validate=True)
    except ValueError:
        raise InvalidError("A part's `raw` must be base64.") from None
    return Media(kind, data, part.url, part.filename or None)
