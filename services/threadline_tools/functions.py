"""A toolbox of Python functions."""

import asyncio
import inspect
import os
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import structlog

from threadline.calls import Call
from threadline.config.redaction import redact, secrets_in
from threadline.core.messages import Text
from threadline.core.steps import NOT_DONE, CallTool, Reconcile, ToolOutput
from threadline.core.values import Failure
from threadline.errors import BusyError, InvalidError
from threadline.state import WorkingCopy
from threadline.threads import Threads
from threadline.tools import NotDone, Tool
from threadline.tools.signature import Signature
from threadline_tools.contexts import Contexts
from threadline_tools.jobs import Jobs
from threadline_tools.outcomes import (
    Outcome,
    cannot_tell,
    failure,
    no_longer_idempotent,
    output,
    timed_out,
    unknown_tool,
    well_formed,
)
from threadline_tools.toolbox import Listing

log = structlog.get_logger()

LOGGED_FRAMES = 5

AnyTool = Tool[..., Any]


class FunctionToolbox:
    def __init__(self, tools: Mapping[str, AnyTool], jobs: Jobs, threads: Threads, contexts: Contexts) -> None:
        self._contexts = contexts
        self._tools = tools
        self._jobs = jobs
        self._threads = threads
        self._listing = Listing.of(tuple(tool.spec for tool in tools.values()))

    async def listing(self) -> Listing:
        return self._listing

    async def call(self, call: Call, request: CallTool) -> Outcome:
        if (tool := self._tools.get(request.tool)) is None:
            return unknown_tool(request.tool, self._tools)
        if request.idempotent and not tool.spec.idempotent:
            return no_longer_idempotent(tool.name)
        return await self._run(call, request, tool, tool.signature)

    async def reconcile(self, call: Call, request: Reconcile) -> Outcome:
        tool = self._tools.get(request.tool)
        if tool is None or tool.reconcile is None:
            return cannot_tell(f"{request.tool} has no reconcile function now.")
        return await self._run(call, request, tool, tool.reconcile)

    async def _run(self, call: Call, request: CallTool | Reconcile, tool: AnyTool, signature: Signature) -> Outcome:
        if tool.when is not None and not self._contexts.knows(call.agent):
            return failure(
                "denied", f"{tool.name} did not run. It has a `when`, so it serves only its own app's agents."
            )
        context, state = self._contexts.make(call, tool, signature)
        try:
            function = signature.bind(tool.schema.validate(request.arguments), context)
        except InvalidError as error:
            return failure("invalid_arguments", str(error))
        except BaseException as error:  # A validator is the user's code too.
            return _raised(call, tool, error)
        try:
            if signature.is_async:
                return await self._jobs.run(call, _guarded(call, tool, state, function), tool.timeout)
            # The wait for a thread is not part of the timeout: a call that starts late gets all of its time.
            async with self._threads.place(tool, tool.timeout):
                work = _guarded(call, tool, state, lambda: self._threads.run(tool, function))
                return await self._jobs.run(call, work, tool.timeout)
        except BusyError as error:
            return failure("busy", f"{tool.name} did not run: {error}")
        except TimeoutError:
            log.warning("a tool timed out", tool=tool.name, thread=call.thread, run=call.run, step=call.step)
            return timed_out(request, f"{tool.name} did not finish within its timeout of {tool.timeout:g} s.")


async def _guarded(call: Call, tool: AnyTool, state: WorkingCopy, function: Callable[[], Any]) -> Outcome:
    """Lets out nothing but its own cancellation. `SystemExit` in a task would stop the event loop."""
    is_inquiry = isinstance(call.request, Reconcile)
    try:
        value = await function()
        if inspect.isawaitable(value):  # A sync decorator, or a lambda, around an async function.
            value = await value
    except BaseException as error:
        if (task := asyncio.current_task()) and task.cancelling():
            # Whatever the tool turned the interruption into, it says nothing of the effect.
            raise asyncio.CancelledError from None
        if is_inquiry and isinstance(error, NotDone):
            return Failure(NOT_DONE, f"The call to {tool.name} had no effect.")
        return _raised(call, tool, error)
    if is_inquiry and value is None:
        return cannot_tell(f"The reconcile function of {tool.name} could not tell.")
    return _with_changes(call, tool, output(value), state)


def _with_changes(call: Call, tool: AnyTool, outcome: Outcome, state: WorkingCopy) -> Outcome:
    """The tool has had its effect by now. An error in place of its result would invite the model to call it again."""
    parts = outcome.parts if isinstance(outcome, ToolOutput) else (Text(outcome.message),)
    try:
        return ToolOutput(parts, patch) if (patch := state.changes()) else outcome
    except Exception as error:  # A validator is the user's code.
        log.warning("a tool's change to the state was refused", tool=tool.name, thread=call.thread, run=call.run)
        why = well_formed(redact(_describe(error).removeprefix("InvalidError: "), secrets_in(os.environ))[:1000])
        return ToolOutput((*parts, Text(f"[{tool.name} ran, but its change to the state was not kept. {why}]")))


def _raised(call: Call, tool: AnyTool, error: BaseException) -> Failure:
    # The message, which may quote a user's data, goes only to the thread. The log says where to look.
    frames = traceback.extract_tb(error.__traceback__)[-LOGGED_FRAMES:]
    at = [f"{frame.filename}:{frame.lineno}" for frame in frames if frame.filename != __file__]
    log.warning("a tool raised", tool=tool.name, error=type(error).__name__, at=at, thread=call.thread, run=call.run)
    return failure("tool_error", redact(_describe(error), secrets_in(os.environ)))


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(_describe, error.exceptions))
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__
