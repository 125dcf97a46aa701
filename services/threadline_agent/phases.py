"""For each phase: what its hooks are shown, which decisions they may make, and what their changes amount to."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from threadline.core import steps
from threadline.core.loop.definition import Definition
from threadline.core.loop.turns import prompt_of
from threadline.core.run_state import RunState
from threadline.core.steps import CallAgent, CallTool, Consult, Ending, ModelReply, ToolOutput
from threadline.core.thread import Thread
from threadline.core.values import encode
from threadline.plugins import contexts as cx
from threadline.plugins.decisions import Ask, Block, Decision, Deny, Retry, Stop, Supply

Changes = dict[str, Any]
"""Fields of a `Ruling`."""


def _nothing(ctx: object) -> Changes:
    return {}


class Scene(NamedTuple):
    kind: type[cx.RunContext[Any]]
    fields: dict[str, Any] = {}
    changes: Callable[[Any], Changes] = _nothing
    decisions: tuple[type[Decision], ...] = (Stop, Block)


def scene(thread: Thread, run: RunState, agent: Definition, question: Consult, now: float) -> Scene:
    """Takes what it needs from the fold now. What a hook may change is copied, since the original is in an event."""
    step = run.steps.get(question.of or str(run.turn))
    match question.phase:
        case "run_start":
            return Scene(cx.RunContext, {}, _if_changed("input", run.input))
        case "turn_start":
            return Scene(cx.RunContext, {"turn": run.progress.replies + 1})
        case "before_model":
            return _request(thread, run, agent)
        case "after_model" if step and isinstance(reply := step.result, ModelReply):
            message = reply.message
            fields: dict[str, Any] = {"text": message.text, "calls": message.calls, "model": message.model}
            fields |= {"finish": reply.finish, "call_usage": reply.usage, "seconds": now - step.since}
            return Scene(cx.ModelResponse, fields, _if_changed("text", message.text), (Stop, Block, Retry))
        case "before_tool":
            is_approved = f"{question.of}/approval" in run.steps
            shown = {"tool": question.tool, "arguments": copy.deepcopy(question.arguments), "is_approved": is_approved}
            changes = (_restored if is_approved else _if_changed)("arguments", question.arguments)
            return Scene(cx.ToolRequest, shown, changes, (Stop, Block, Retry, Deny, Ask, Supply))
        case "after_tool" if step and isinstance(step.effect, CallTool | CallAgent):
            text = step.result.text if isinstance(step.result, ToolOutput) else step.error.message if step.error else ""
            arguments = step.effect.arguments if isinstance(step.effect, CallTool) else {"input": step.effect.input}
            return _outcome(step.effect.tool, arguments, text, step.error is not None)
        case "after_tool" if step and isinstance(step.result, steps.Decision):
            return _outcome(question.tool, question.arguments, *step.result.as_outcome)
        case "turn_end" if step and isinstance(step.result, ModelReply):
            return Scene(cx.TurnEnd, {"is_final": not step.result.message.calls})
        case "run_end" if question.ending:
            return _ending(question.ending)
    raise AssertionError(f"{question} does not fit the run")


def _if_changed(name: str, original: object) -> Callable[[Any], Changes]:
    return lambda ctx: {} if encode(value := getattr(ctx, name)) == encode(original) else {name: value}


def _restored(name: str, original: object) -> Callable[[Any], Changes]:
    """Undoes a change that will not be used, so that later hooks judge what will."""

    def restore(ctx: object) -> Changes:
        setattr(ctx, name, copy.deepcopy(original))
        return {}

    return restore


def _request(thread: Thread, run: RunState, agent: Definition) -> Scene:
    base, last = prompt_of(thread, run, agent), thread.prompt

    def changes(ctx: cx.ModelRequest[Any]) -> Changes:
        prompt = replace(base, model=ctx.model, instruction=ctx.instruction, tools=tuple(ctx.tools), params=ctx.params)
        return {} if prompt == base else {"prompt": "last" if prompt == last else prompt}

    tools, params = copy.deepcopy((list(base.tools), base.params))
    shown = {"model": base.model, "instruction": base.instruction, "tools": tools, "params": params}
    return Scene(cx.ModelRequest, shown | {"turn": run.progress.replies + 1}, changes)


def _outcome(tool: str | None, arguments: dict[str, Any] | None, text: str, is_error: bool) -> Scene:
    def changes(ctx: cx.ToolResponse[Any]) -> Changes:
        return {} if (ctx.result, ctx.is_error) == (text, is_error) else {"text": ctx.result, "is_error": ctx.is_error}

    shown = {"tool": tool, "arguments": copy.deepcopy(arguments), "result": text, "is_error": is_error}
    return Scene(cx.ToolResponse, shown, changes)


def _ending(ending: Ending) -> Scene:
    message = ending.error.message if ending.error else None

    def changes(ctx: cx.RunEnd[Any]) -> Changes:
        return _if_changed("output", ending.output)(ctx) | ({} if ctx.message == message else {"text": ctx.message})

    stop_reason = ending.stop_reason if ending.status == "completed" else None
    shown = {"status": ending.status, "output": copy.deepcopy(ending.output), "stop_reason": stop_reason}
    return Scene(cx.RunEnd, shown | {"error": ending.error, "message": message}, changes, (Block,))
