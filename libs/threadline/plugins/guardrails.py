"""Checks on what goes in, what comes out, and what tools are given."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import msgspec

from threadline.core.loop.definition import ASK_HUMAN
from threadline.core.values import as_text
from threadline.errors import InvalidError, SetupError
from threadline.plugins.base import Plugin
from threadline.plugins.calling import call, name_of
from threadline.plugins.contexts import ModelResponse, RunContext, RunEnd, ToolRequest, ToolResponse
from threadline.plugins.decisions import Block, Deny, Retry
from threadline.plugins.matching import Pattern, ToolNames

Subject = Literal["input", "output", "arguments"]
Action = Literal["block", "rewrite", "retry"]

_SUBJECT_AT = {"run_start": "input", "after_model": "output", "run_end": "output", "before_tool": "arguments"}


@dataclass(frozen=True)
class Rewrite:
    """Go on with this text, or these arguments, instead."""

    value: Any


class Guardrail(Plugin):
    """`check` takes the text or the arguments, and the context too if it has a second parameter.

    It returns None or True to let them pass, False or `Block`, `Retry` or `Rewrite`.
    """

    def __init__(
        self,
        check: Callable[..., Any],
        *,
        on: Subject | Sequence[Subject] = ("input", "output"),
        tools: str | Sequence[str] = "*",
        name: str | None = None,
        timeout: float = Plugin.timeout,
    ) -> None:
        self._on = [on] if isinstance(on, str) else on
        if not isinstance(self._on, list | tuple) or not on or any(each not in get_args(Subject) for each in self._on):
            raise SetupError("A guardrail is `on` input, output or arguments, or a list of those.")
        if tools != "*" and "arguments" not in self._on:
            raise SetupError("A guardrail's `tools` apply only when it is on arguments.")
        self._check = check
        self._takes_context = _takes_context(check)
        self._tools = ToolNames("A guardrail's `tools`", tools)
        self.tool_patterns = list(self._tools)
        self.name = f"guardrail({name or name_of(check)})"
        self.timeout = timeout

    def has(self, phase: str) -> bool:
        return _SUBJECT_AT.get(phase) in self._on

    async def run_start(self, ctx: RunContext[Any]) -> Block | None:
        ctx.input, objection = await self._judge(ctx.input, ctx)
        return None if objection is None else Block(objection.reason)

    async def after_model(self, ctx: ModelResponse[Any]) -> Block | Retry | None:
        if ctx.calls and not ctx.text:
            return None
        ctx.text, objection = await self._judge(ctx.text, ctx)
        return objection

    async def before_tool(self, ctx: ToolRequest[Any]) -> Block | Retry | Deny | None:
        if ctx.tool not in self._tools:
            return None
        given = ctx.arguments
        ctx.arguments, objection = await self._judge(copy.deepcopy(given), ctx, is_arguments=True)
        if ctx.is_approved and ctx.arguments != given and objection is None:
            return Deny(f"What a person approved does not pass {self.name}, and may not be changed.")
        return objection

    async def run_end(self, ctx: RunEnd[Any]) -> Block | None:
        """For an output that is not a reply which has passed: a plugin's, a tool's, or a typed one."""
        if ctx.output in (None, "") or any(m.role == "assistant" and m.text == ctx.output for m in ctx.messages):
            return None
        ctx.output, objection = await self._judge(ctx.output, ctx)
        return None if objection is None else Block(objection.reason)

    async def _judge(self, value: Any, ctx: object, is_arguments: bool = False) -> tuple[Any, Block | Retry | None]:
        """The value to go on with, or why not to."""
        shown = value if is_arguments else as_text(value)
        verdict = await call(self._check, shown, *[ctx][: self._takes_context])
        match verdict:
            case None | True:
                return value, None
            case False:
                return value, Block(f"It did not pass {self.name}.")
            case Block() | Retry():
                return value, verdict
            case Rewrite(value=new) if not isinstance(new, dict if is_arguments else str):
                raise InvalidError(f"Its Rewrite must hold {'a dict of arguments' if is_arguments else 'a string'}.")
            case Rewrite(value=new):
                return new if is_arguments or isinstance(value, str) else msgspec.json.decode(new), None
        raise InvalidError(f"It returned {type(verdict).__name__}, not None, a bool, Block, Retry or Rewrite.")


class PatternGuardrail(Guardrail):
    """Objects to a regular expression. In a value that is not text, it looks at each string, number and key."""

    def __init__(
        self,
        pattern: str,
        *,
        on: Subject | Sequence[Subject] = ("input", "output"),
        action: Action = "block",
        replacement: str = "[redacted]",
        reason: str = "It holds something that is not allowed.",
        tools: str | Sequence[str] = "*",
        name: str = "pattern",
    ) -> None:
        self._pattern = Pattern(pattern)
        super().__init__(self._pattern.is_in, on=on, tools=tools, name=name)
        if action not in get_args(Action):
            raise SetupError("A guardrail's action is block, rewrite or retry.")
        self._replacement = replacement
        self._objection = None if action == "rewrite" else Block(reason) if action == "block" else Retry(reason)

    async def _judge(self, value: Any, ctx: object, is_arguments: bool = False) -> tuple[Any, Block | Retry | None]:
        if not await call(self._is_in, value):
            return value, None
        return (value, self._objection) if self._objection else (await call(self._rewritten, value), None)

    def _is_in(self, value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(self._is_in, value.items() if isinstance(value, dict) else value))
        return self._pattern.is_in(as_text(value))

    def _rewritten(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._rewritten(key): self._rewritten(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._rewritten(item) for item in value]
        return self._pattern.replaced(as_text(value), self._replacement) if self._is_in(value) else value


class QuestionGuard(Plugin):
    """Applies a guardrail to `ask_human`: the question is output, and the answer is input.

    It is a plugin of its own so that an agent which asks nobody pays for no hook around its tools.
    """

    def __init__(self, guardrail: Guardrail) -> None:
        self._guardrail = guardrail
        self.name, self.timeout, self.resources = guardrail.name, guardrail.timeout, guardrail.resources

    def has(self, phase: str) -> bool:
        return {"before_tool": "output", "after_tool": "input"}.get(phase) in self._guardrail._on

    async def before_tool(self, ctx: ToolRequest[Any]) -> Block | Retry | None:
        if ctx.tool != ASK_HUMAN.name or not isinstance(question := ctx.arguments.get("question"), str):
            return None
        ctx.arguments["question"], objection = await self._guardrail._judge(question, ctx)
        return objection

    async def after_tool(self, ctx: ToolResponse[Any]) -> Block | None:
        if ctx.tool != ASK_HUMAN.name:
            return None
        ctx.result, objection = await self._guardrail._judge(ctx.result, ctx)
        return None if objection is None else Block(objection.reason)


def guardrail(*on: Subject, **options: Any) -> Callable[[Callable[..., Any]], Guardrail]:
    """Makes a function a `Guardrail`, as in `@guardrail("output")`."""
    if not on or callable(on[0]):
        raise SetupError('Say what the guardrail is on, as in @guardrail("output").')
    return partial(Guardrail, on=on, **options)


def _takes_context(check: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(check)
        required = [each for each in signature.parameters.values() if each.default is each.empty]
        signature.bind(*range(2 if len(required) > 1 else 1))
    except (TypeError, ValueError):
        raise SetupError("A guardrail is a function of the value, or of the value and the context.") from None
    return len(required) > 1
