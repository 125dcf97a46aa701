"""Scripts in place of the llm service. Nothing here can reach a provider."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import pydantic_core

from threadline.calls import Call, Delta, ModelRequest
from threadline.config.files import suggest
from threadline.core import window
from threadline.core.messages import Message, Part, Prompt, Text, ToolCall, ToolResult, Usage
from threadline.core.spending import Allowance
from threadline.core.steps import OVER_BUDGET, ModelReply
from threadline.core.values import Failure, digest, encode
from threadline.errors import SetupError
from threadline.executor import Executor
from threadline.store import Store

__tracebackhide__ = True

ANY_AGENT = "*"
SLOTS = 2048
BYTES_PER_TOKEN = 4
MAX_QUOTE_CHARACTERS = 300


@dataclass(frozen=True)
class Request:
    """What a model was asked."""

    agent: str
    thread: str
    user: str | None
    prompt: Prompt
    messages: list[Message]

    @property
    def instruction(self) -> str:
        return self.prompt.instruction

    @property
    def tools(self) -> list[str]:
        return [tool.name for tool in self.prompt.tools]

    @property
    def results(self) -> list[ToolResult]:
        """Those of the calls that the model has just made, if it has."""
        return [part for last in self.messages[-1:] for part in last.parts if isinstance(part, ToolResult)]

    @property
    def text(self) -> str:
        """That of the last message, be it a user's or the results of tools."""
        parts: list[Part] = [part for result in self.results for part in result.parts]
        parts += self.messages[-1].parts if self.messages else ()
        return "\n".join(part.text for part in parts if isinstance(part, Text))


@dataclass(frozen=True)
class Use:
    tool: str
    arguments: dict[str, Any]


def call(tool: str, /, **arguments: Any) -> Use:
    """A reply that calls a tool. A list of these is one reply with several calls."""
    return Use(tool, arguments)


@dataclass(frozen=True)
class Reply:
    """A reply in full. Tokens that are not given are estimated from the size of the request and of the reply."""

    text: str = ""
    calls: Sequence[Use] = ()
    _: KW_ONLY
    finish: Literal["stop", "length", "refusal"] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float = 0.0
    seconds: float = 0.0
    """How long it takes, on the virtual clock."""


Script = Sequence[Any] | Callable[[Request], Any]
"""Replies in order, or a function that gives each one."""


class ScriptError(AssertionError):
    """The app asked for something that the test has not scripted or faked."""


class Models:
    """`fail` is told of what the test must hear: a script that has run out, or a function that has raised."""

    def __init__(self, agents: Sequence[str], fail: Callable[[BaseException], None]) -> None:
        self.requests: list[Request] = []
        self._agents = agents
        self._fail = fail
        self._replies: dict[str, deque[Any]] = {}
        self._functions: dict[str, Callable[[Request], Any]] = {}

    def add(self, scripts: Script | Mapping[str, Script]) -> None:
        for agent, script in (scripts if isinstance(scripts, Mapping) else {ANY_AGENT: scripts}).items():
            replies = self._replies.setdefault(agent, deque())
            if callable(script):
                self._functions[agent] = script
            elif isinstance(script, list | tuple):
                replies += script
            else:
                raise SetupError(f'A script is a list of replies, such as ["Hello."], or a function, not {script!r}.')

    @asynccontextmanager
    async def serve(self, store: Store) -> AsyncIterator[list[str]]:
        executor = Executor(store, SLOTS)
        await executor.serve(store.subjects.model_calls, lambda call: self._perform(store, call))
        yield []

    async def _perform(self, store: Store, call: Call) -> ModelReply | Failure:
        asked = call.request
        assert isinstance(asked, ModelRequest)
        request = Request(call.agent, call.thread, call.user, asked.prompt, asked.messages)
        whose = call.agent if call.agent in self._replies else ANY_AGENT
        try:
            is_listed = bool(replies := self._replies.get(whose, deque()))
            given = replies.popleft() if is_listed else self._function(whose, request)
            value = given(request) if callable(given) else given
            value = await value if inspect.isawaitable(value) else value
            reply = value if isinstance(value, Failure) else _as_reply(value)
            outcome = reply if isinstance(reply, Failure) else _written(reply, request, call)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # `pytest.fail` raises no `Exception`.
            self._fail(error)
            return Failure("script_error", f"The test's script raised {type(error).__name__}.")
        if isinstance(outcome, ModelReply) and not _fits(outcome.usage, asked.allowance):
            replies.extendleft([given] if is_listed else [])
            return Failure(OVER_BUDGET, "What is left of the budget does not cover the next reply.")
        self.requests.append(request)
        if isinstance(reply, Reply):
            await asyncio.sleep(reply.seconds)
            if reply.text and not asked.quiet:
                delta = Delta(call.run, call.step, call.attempt, "text", reply.text)
                await store.bus.publish(store.subjects.deltas(call.address), encode(delta))
        return outcome

    def _function(self, whose: str, request: Request) -> Callable[[Request], Any]:
        if whose in self._functions:
            return self._functions[whose]
        number = 1 + sum(each.agent == request.agent for each in self.requests)
        problem = "its script has run out" if whose in self._replies else "it has no script"
        strangers = [name for name in self._replies if name not in (*self._agents, ANY_AGENT)]
        hint = f" There is a script for {strangers[0]!r}. {suggest(strangers[0], self._agents)}" if strangers else ""
        raise ScriptError(
            f"The agent {request.agent!r} makes model call {number}, and {problem}. "
            f"Add a reply under `model`.{hint}\nIts last message: {request.text[:MAX_QUOTE_CHARACTERS]!r}"
        )


def _as_reply(value: Any) -> Reply:
    match value:
        case Reply():
            return value
        case str():
            return Reply(value)
        case Use():
            return Reply(calls=[value])
        case [*parts] if any(isinstance(part, Use) for part in parts):
            if not all(isinstance(part, Use) for part in parts):
                raise ScriptError("A reply mixes calls with other values. Write Reply(text, calls).")
            return Reply(calls=parts)
        case None | BaseException():
            raise ScriptError(f"{value!r} is no reply. Give text, a call, a typed output, a Reply or a Failure.")
    return Reply(_as_json(value))


def _as_json(value: Any) -> str:
    return pydantic_core.to_json(value, by_alias=True).decode()


def _written(reply: Reply, request: Request, call: Call) -> ModelReply:
    parts: list[Part] = [Text(reply.text)] if reply.text else []
    for number, use in enumerate(reply.calls):
        parts.append(ToolCall(f"call_{digest((call.run, call.step, number))[:12]}", use.tool, _as_json(use.arguments)))
    message = Message("assistant", tuple(parts), request.prompt.model)
    input, output = window.request_size(request.prompt, request.messages), window.size([message])
    usage = Usage(
        input // BYTES_PER_TOKEN + 1 if reply.input_tokens is None else reply.input_tokens,
        output // BYTES_PER_TOKEN + 1 if reply.output_tokens is None else reply.output_tokens,
        reply.cost,
    )
    return ModelReply(message, reply.finish or ("tool_calls" if reply.calls else "stop"), usage)


def _fits(usage: Usage, allowance: Allowance | None) -> bool:
    if allowance is None:
        return True
    has_tokens = allowance.tokens is None or usage.input_tokens + usage.output_tokens <= allowance.tokens
    return has_tokens and (allowance.cost is None or (usage.cost or 0) <= allowance.cost)
