"""The AI SDK's UI message stream, version 6: what a request asks for. `ai_sdk_chunks` writes the reply.

A chat is a thread, and an assistant's message is a run.
"""

from typing import Any, Literal

from litestar import get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp
from msgspec import Struct

from threadline.client.answers import Deciding
from threadline.client.requests import Asking
from threadline.core.commands import MAX_REASON_CHARACTERS
from threadline.errors import InvalidError
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import json_body, path_id
from threadline_gateway.protocols.ai_sdk_chunks import STAND_IN, Chunks, Part, error_chunk
from threadline_gateway.protocols.chats import CUT_OFF, Chat, Utterance, attachment, client_tool, result_of, translated
from threadline_gateway.protocols.narration import Narration
from threadline_gateway.roles import needs
from threadline_gateway.sse import event_stream, frame

_HEADERS = [(b"x-vercel-ai-ui-message-stream", b"v1")]
_DONE = b"data: [DONE]\n\n"


class Message(Struct):
    id: str
    role: str
    parts: list[Part]


class Tool(Struct):
    description: str = ""
    parameters: dict[str, Any] | None = None


class ChatRequest(Struct):
    """`user`, `metadata` and `tools` come from the transport's `body`."""

    id: str
    messages: list[Message]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    user: str | None = None
    metadata: dict[str, Any] | None = None
    tools: dict[str, Tool] | None = None


@post("/v1/agents/{agent:str}/ai-sdk", opt=needs("run", "approve"))
async def send_messages(request: Request) -> ASGIApp:
    given = await json_body(request, ChatRequest)
    chat = await Chat.read(context_of(request), path_id(request, "agent"), given.id)
    if not given.messages or given.messages[-1].role not in ("user", "assistant"):
        raise InvalidError("The last of `messages` must be a user's, or an assistant's that is to go on.")
    last = given.messages[-1]
    if last.role == "user":
        return _stream(request, await _hear(chat, given, _utterance(last)), Chunks())
    run = last.id
    if run not in chat.statuses:
        raise InvalidError("The last message is no answer that this chat gave, so it cannot go on.")
    decisions = _decisions(chat, last.parts)
    await chat.answer(decisions)
    approved = {id for id, (_, decision) in chat.asked.items() if decision and decision.approve}
    approved |= {id for id, decision in decisions.items() if decision.get("approve")}
    return _stream(request, await chat.tell(run), Chunks(last.parts, approved, set(chat.open)))


@get("/v1/agents/{agent:str}/ai-sdk/{chat:str}/stream", opt=needs("run", "approve", "read"))
async def resume_stream(request: Request) -> ASGIApp:
    chat = await Chat.read(context_of(request), path_id(request, "agent"), path_id(request, "chat"))
    if not chat.unfinished:
        return ASGIResponse(status_code=204)
    return _stream(request, await chat.tell(chat.unfinished[-1]), Chunks())


def _stream(request: Request, narration: Narration, chunks: Chunks) -> ASGIApp:
    frames = translated(narration, chunks.of, error_chunk, _DONE)
    return event_stream(request, frames, headers=_HEADERS, farewell=frame(error_chunk(CUT_OFF)))


async def _hear(chat: Chat, given: ChatRequest, utterance: Utterance) -> Narration:
    """To regenerate is how a client retries after any error. Only a run that came to nothing is made again."""
    run, tries = utterance.run, 1
    while f"{utterance.run}-{tries + 1}" in chat.statuses:
        run = f"{utterance.run}-{(tries := tries + 1)}"
    if given.trigger == "regenerate-message" and chat.statuses.get(run) in ("failed", "cancelled"):
        run = f"{utterance.run}-{tries + 1}"
    if run in chat.statuses:
        return await chat.tell(run)
    tools = [client_tool(name, tool.description, tool.parameters) for name, tool in (given.tools or {}).items()]
    return await chat.start(utterance, run, Asking(user=given.user, metadata=given.metadata, client_tools=tools))


def _utterance(message: Message) -> Utterance:
    text = "\n\n".join(part.text for part in message.parts if part.type == "text")
    files = [attachment(part.media_type, part.url, part.filename) for part in message.parts if part.type == "file"]
    return Utterance(message.id, text, files)


def _decisions(chat: Chat, parts: list[Part]) -> dict[str, Deciding]:
    """A part counts only for an open item of its own kind, so an output never stands for an approval or its call."""
    approvals = {part.approval.id: part.approval for part in parts if part.approval}
    outputs = {part.tool_call_id: part for part in parts if part.state in ("output-available", "output-error")}
    decisions: dict[str, Deciding] = {}
    for ask in chat.open.values():
        if ask.reason == "approval":
            if (approval := approvals.get(ask.id)) and approval.approved is not None:
                decisions[ask.id] = {"approve": approval.approved, "reason": approval.reason}
        elif ask.reason in ("question", "client_tool"):
            if (part := outputs.get(STAND_IN + ask.id) or outputs.get(chat.call_of(ask))) is None:
                continue
            if part.state == "output-error":
                decisions[ask.id] = {
                    "approve": False,
                    "reason": (part.error_text or "")[:MAX_REASON_CHARACTERS] or None,
                }
            else:
                decisions[ask.id] = {"text": part.output} if isinstance(part.output, str) else result_of(part.output)
    return decisions


ROUTES = (send_messages, resume_stream)
