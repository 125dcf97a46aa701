"""A server's questions for a person: as Threadline asks them, and as the 2026-07-28 revision carries them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from mcp import Client, MCPError
from mcp.client.session import ClientRequestContext
from mcp_types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestParams,
    ElicitResult,
    ErrorData,
    InputRequiredResult,
    InputResponses,
)
from pydantic import TypeAdapter

from threadline.config.redaction import redact
from threadline.core.steps import CallTool, Decision, Question
from threadline.core.values import check_depth
from threadline.errors import InvalidError
from threadline.forms import filled
from threadline_tools.outcomes import well_formed
from threadline_tools.servers.answers import Answers, Bookmark
from threadline_tools.servers.open_calls import Switchboard
from threadline_tools.servers.progress import Progress

MAX_QUESTION_CHARACTERS = 8000
MAX_ROUNDS = 32
"""In one attempt, without a question for a person."""

POLL_SECONDS = 0.25

_RESPONSES: TypeAdapter[InputResponses] = TypeAdapter(InputResponses)


def question_of(params: ElicitRequestParams, secrets: set[str]) -> Question:
    if not isinstance(params, ElicitRequestFormParams):
        raise MCPError(INVALID_PARAMS, "Only questions in form mode are supported.")
    try:
        check_depth("form", params.requested_schema)
    except InvalidError as error:
        raise MCPError(INVALID_PARAMS, str(error)) from None
    return Question(well_formed(redact(params.message, secrets)[:MAX_QUESTION_CHARACTERS]), params.requested_schema)


def response_to(question: Question, decision: Decision) -> ElicitResult:
    if decision.approve is False:
        return ElicitResult(action="decline")
    try:
        return ElicitResult(action="accept", content=filled(question.schema or {}, decision))
    except (InvalidError, ValueError):  # Only an answer published straight onto the bus comes here unchecked.
        return ElicitResult(action="cancel")


async def relay(board: Switchboard, question: Question) -> ElicitResult | ErrorData:
    """Answer a question that came while its call is open."""
    call = await board.asker()
    if call is None or (decision := await call.ask(question)) is None:
        message = "The question was not put to anyone, since it is not known which call it belongs to. Call again."
        return ErrorData(code=INVALID_REQUEST, message=message)
    return response_to(question, decision)


class Rounds:
    """A call that is sent again, with what the server asked for, until it has a result or needs a person."""

    def __init__(
        self, client: Client, request: CallTool, secrets: set[str], relist: Callable[[], Awaitable[object]]
    ) -> None:
        self._client = client
        self._request = request
        self._secrets = secrets
        self._relist = relist

    async def play(
        self, attempt: int, answers: Answers, progress: Progress, mark: Bookmark | None = None
    ) -> CallToolResult | Question | None:
        """None if the server no longer knows the state in `mark`."""
        state, responses, unanswered = (mark.state, mark.responses, mark.unanswered) if mark else (None, {}, {})
        for number in range(MAX_ROUNDS):
            for key, question in unanswered.items():
                if (decision := answers.take(question)) is None:
                    rest = {key: each for key, each in unanswered.items() if key not in responses}
                    return Bookmark(attempt, state=state, responses=responses, unanswered=rest).on(question)
                responses = {**responses, key: _dump(response_to(question, decision))}
            try:
                result = await self._send(state, responses, progress)
            except MCPError as error:
                if number == 0 and state is not None and error.code == INVALID_PARAMS:
                    return None
                raise
            if isinstance(result, CallToolResult):
                return result
            state, (responses, unanswered) = result.request_state, await self._sort(result)
            if not result.input_requests:
                await asyncio.sleep(POLL_SECONDS)
        raise ValueError(f"There was no result after {MAX_ROUNDS} rounds.")

    async def _sort(self, result: InputRequiredResult) -> tuple[dict[str, Any], dict[str, Question]]:
        """What can be answered here, such as a request for the roots, and what is for a person."""
        session, responses, questions = self._client.session, {}, {}
        for key, request in (result.input_requests or {}).items():
            if isinstance(request, ElicitRequest):
                questions[key] = question_of(request.params, self._secrets)
                continue
            context = ClientRequestContext(session=session, request_id=key)
            if isinstance(response := await session.dispatch_input_request(context, request), ErrorData):
                raise MCPError.from_error_data(response)
            responses[key] = _dump(response)
        return responses, questions

    async def _send(
        self, state: str | None, responses: dict[str, Any], progress: Progress
    ) -> CallToolResult | InputRequiredResult:
        async def send() -> CallToolResult | InputRequiredResult:
            return await self._client.session.call_tool(
                self._request.tool,
                self._request.arguments,
                progress_callback=progress,
                input_responses=_RESPONSES.validate_python(responses) or None,
                request_state=state,
                allow_input_required=True,
            )

        try:
            return await send()
        except MCPError as error:
            if error.code != HEADER_MISMATCH:
                raise
        await self._relist()  # The headers come from the tool's schema, which has changed. Nothing ran.
        return await send()


def _dump(response: Any) -> Any:
    return msgspec.json.decode(response.model_dump_json(by_alias=True, exclude_none=True))
