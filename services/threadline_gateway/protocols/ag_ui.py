"""AG-UI 1.0: what a request asks for. `ag_ui_events` writes the reply.

An AG-UI run is one request. A run here is one user's message, and goes on over each request that resumes it.
"""

from typing import Any, Literal, cast

import msgspec
from litestar import post
from litestar.types import ASGIApp
from msgspec import Raw, Struct

from threadline.client.answers import Deciding
from threadline.client.requests import Asking
from threadline.core.commands import MAX_REASON_CHARACTERS
from threadline.core.messages import Media
from threadline.core.steps import Ask
from threadline.errors import InvalidError
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import converted, json_body, path_id
from threadline_gateway.protocols.ag_ui_events import Events, run_error
from threadline_gateway.protocols.chats import CUT_OFF, Chat, Utterance, attachment, client_tool, translated
from threadline_gateway.protocols.narration import Narration
from threadline_gateway.roles import needs
from threadline_gateway.runs import NewAnswer
from threadline_gateway.sse import event_stream, frame


class Source(Struct, rename="camel"):
    type: str
    value: str
    mime_type: str | None = None


class Content(Struct):
    type: str
    text: str = ""
    source: Source | None = None


class Message(Struct, rename="camel"):
    id: str
    role: str
    content: str | list[Content] | dict[str, Any] | None = None
    tool_call_id: str | None = None
    error: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n\n".join(part.text for part in self.content if part.type == "text")
        return self.content if isinstance(self.content, str) else ""


class Tool(Struct):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class Resume(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunAgentInput(Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: list[Raw]
    state: dict[str, Any] | None = None
    tools: list[Tool] | None = None
    context: list[dict[str, Any]] | None = None
    forwarded_props: Any = None
    resume: list[Resume] | None = None


@post("/v1/agents/{agent:str}/ag-ui", opt=needs("run", "approve"))
async def run_agent(request: Request) -> ASGIApp:
    given = await json_body(request, RunAgentInput)
    try:
        messages = [msgspec.json.decode(each, type=Message) for each in given.messages]
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidError(f"One of `messages` is not an AG-UI message. {str(error)[:300]}.") from None
    chat = await Chat.read(context_of(request), path_id(request, "agent"), given.thread_id)
    narration = await _serve(chat, given, messages)
    held = {message.id: raw for message, raw in zip(messages, given.messages, strict=True)}
    events = Events(
        given.thread_id, given.run_id, held, {each.tool_call_id for each in messages if each.role == "tool"}
    )
    return event_stream(request, translated(narration, events.of, run_error), farewell=frame(run_error(CUT_OFF)))


async def _serve(chat: Chat, given: RunAgentInput, messages: list[Message]) -> Narration:
    spoken = [message for message in messages if message.role in ("user", "assistant")]
    utterance = next((_utterance(message) for message in reversed(spoken) if message.role == "user"), None)
    resumed = [chat.run_of(entry.interrupt_id) for entry in given.resume or ()]
    await chat.answer(decisions := _decisions(chat, given, messages))
    if utterance and utterance.run not in chat.statuses and spoken[-1].role == "user":
        return await chat.start(utterance, utterance.run, _asking(given))
    if decisions:
        return await chat.tell(chat.run_of(next(iter(decisions))), after_asking=decisions)
    if utterance and utterance.run in chat.statuses:
        return await chat.tell(utterance.run)
    if runs := resumed or chat.unfinished:
        return await chat.tell(runs[-1])
    raise InvalidError("No run is under way on this thread, so the last message must be a user's.")


def _utterance(message: Message) -> Utterance:
    parts = message.content if isinstance(message.content, list) else []
    return Utterance(message.id, message.text, [_media(part) for part in parts if part.type != "text"])


def _media(part: Content) -> Media:
    if (source := part.source) is None or source.type not in ("data", "url"):
        raise InvalidError("A file needs a `source` of the type `data` or `url`.")
    url = f"data:;base64,{source.value}" if source.type == "data" else source.value
    # An address may come with no type, and providers read an image's from the file.
    return attachment(source.mime_type or ("image/jpeg" if (part.type, source.type) == ("image", "url") else ""), url)


def _asking(given: RunAgentInput) -> Asking:
    metadata = {"context": given.context, "forwardedProps": given.forwarded_props}
    return {
        "state": given.state,
        "user": given.forwarded_props.get("user") if _names_user(given.forwarded_props) else None,
        "metadata": {key: value for key, value in metadata.items() if value},
        "client_tools": [client_tool(tool.name, tool.description, tool.parameters) for tool in given.tools or ()],
    }


def _names_user(props: Any) -> bool:
    return isinstance(props, dict) and isinstance(props.get("user"), str)


def _decisions(chat: Chat, given: RunAgentInput, messages: list[Message]) -> dict[str, Deciding]:
    """An item that has been decided meanwhile is passed over: the client cannot go on without naming it."""
    results = {message.tool_call_id: message for message in messages if message.role == "tool"}
    decisions: dict[str, Deciding] = {}
    for ask in chat.open.values():
        if ask.reason == "client_tool" and (result := results.get(chat.call_of(ask))):
            error = (result.error or "")[:MAX_REASON_CHARACTERS]
            decisions[ask.id] = {"approve": False, "reason": error} if error else {"text": result.text}
    for entry in given.resume or ():
        if (item := chat.open.get(entry.interrupt_id)) is not None:
            decisions[item.id] = _decision(item, entry)
    return decisions


def _decision(ask: Ask, entry: Resume) -> Deciding:
    payload = entry.payload
    if entry.status == "cancelled":
        return (
            {"resolve": "fail"} if ask.reason in ("unknown_outcome", "parked", "code_changed") else {"approve": False}
        )
    if ask.reason in ("question", "client_tool"):
        return {"text": payload} if isinstance(payload, str) else {"result": payload}
    if isinstance(payload, bool):
        return {"approve": payload}
    if isinstance(payload, dict):
        payload = {{"approved": "approve", "editedArgs": "arguments"}.get(key, key): payload[key] for key in payload}
    answer = converted(payload, NewAnswer, f"The payload for {ask.id!r} must fit its `responseSchema`")
    return cast(Deciding, msgspec.structs.asdict(answer))


ROUTES = (run_agent,)
