"""`@tool`, and what it makes of a function."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from threadline.core.commands import check_seconds
from threadline.core.steps import ToolSpec
from threadline.core.values import check_name
from threadline.errors import InvalidError, SetupError
from threadline.resources import Openers, check_openers
from threadline.tools.signature import Signature, underlying

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_TIMEOUT = 60.0
MAX_WRAPPERS = 100


class ToolOptions(TypedDict, total=False):
    approval: bool
    approval_timeout: float | None
    idempotent: bool
    read_only: bool
    timeout: float
    on_unknown: Literal["ask", "report"]
    reconcile: Callable[..., Any] | None
    validate: Callable[..., bool | None] | None
    when: Callable[..., Any] | None
    resources: Openers | None
    name: str | None
    description: str | None


class Tool(Generic[P, R]):
    """A function, with its schema and its rules. Calling it calls the plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        approval: bool = False,
        approval_timeout: float | None = None,
        idempotent: bool = False,
        read_only: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        on_unknown: Literal["ask", "report"] = "ask",
        reconcile: Callable[..., Any] | None = None,
        validate: Callable[..., bool | None] | None = None,
        when: Callable[..., Any] | None = None,
        resources: Openers | None = None,
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        # pydantic is slow to import, and a program that declares no tool should not wait for it.
        from threadline.tools.schema import Schema

        if isinstance(function, Tool):
            raise SetupError(f"{function.name!r} is a tool already. Give all of its options to one @tool.")
        if inner := tool_within(function):
            raise SetupError(
                f"The tool {inner.name!r} is inside a decorator or a partial, which would drop its approval and other "
                "rules. Put @tool outermost."
            )
        if not callable(function):
            raise SetupError(f'@tool takes a function, not {function!r}. Name its options, as in @tool(name="refund").')
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = _default_name(function) if name is None else name
        self.timeout = timeout
        self.when = when
        self.resources = {} if resources is None else resources
        check_openers(f"Tool {self.name!r}", self.resources)
        try:
            if when is not None and not callable(when):
                raise InvalidError("when must be a function of the run's context.")
            check_name("name", self.name)
            _check_options((approval, idempotent, read_only), timeout, on_unknown, reconcile, description)
            if approval_timeout is not None:
                check_seconds("approval_timeout", approval_timeout)
            self.signature = _with_validator(Signature.of_tool(function), validate)
            self.reconcile = None if reconcile is None else Signature.of_hook("reconcile", reconcile, self.signature)
            self.schema = Schema(self.signature.arguments, inspect.getdoc(underlying(function)) or "")
        except InvalidError as error:
            raise SetupError(f"Tool {self.name!r}: {error}") from None
        self.spec = ToolSpec(
            self.name,
            self.schema.description if description is None else description,
            self.schema.parameters,
            idempotent=idempotent or read_only,
            approval=approval,
            on_unknown=on_unknown,
            reconciles=reconcile is not None,
            approval_timeout=approval_timeout,
            keyed=idempotent and not read_only and bool(self.signature.contexts),
            read_only=read_only,
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[P, R] | None = None, /, **options: Unpack[ToolOptions]) -> object:
    """Make a function a tool. Its type hints and docstring tell the model how to call it.

    Args:
        approval: A person must approve each call.
        approval_timeout: Seconds after which an approval expires, and the call does not run. By default, the agent's.
        idempotent: Running it twice does no harm, so a call that was lost is made again.
        read_only: It changes nothing. That makes it idempotent, and a fork may call it without approval.
        timeout: Seconds that one call may take. By default, 60.
        on_unknown: When nobody knows whether a call took effect, "ask" a person or "report" that to the model.
        reconcile: Finds out whether such a call took effect. It takes any of the tool's arguments, and returns the
            tool's result, raises `NotDone`, or returns None if it cannot tell.
        validate: Checks a call after the schema has, and before the tool runs. It takes any of the tool's arguments,
            and refuses them by raising `ValueError`, whose text the model sees, or by returning False.
        when: A function of the `RunContext`. The model is offered the tool only in turns for which it returns True.
        resources: By name, functions that give async context managers. The tools service enters them as it starts,
            and the tool finds them in `ctx.resources`.
        name: By default, the function's.
        description: By default, the docstring's.
    """
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise SetupError(f"@tool has no option {min(unknown)!r}. It has {', '.join(ToolOptions.__annotations__)}.")
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)


def tool_within(function: object) -> Tool[..., Any] | None:
    """The tool that it is, or that decorators and partials have wrapped."""
    for _ in range(MAX_WRAPPERS):
        if function is None or isinstance(function, Tool):
            return function
        function = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    return None


def _default_name(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", "") or getattr(underlying(function), "__name__", "")
    if name in ("", "<lambda>", "__call__"):
        raise SetupError('A tool needs a name, and this function has none. Give it one: tool(function, name="...").')
    return name


def _with_validator(signature: Signature, validate: object) -> Signature:
    if validate is None:
        return signature
    if not callable(validate):
        raise InvalidError("validate must be a function.")
    validator = Signature.of_hook("validate", validate, signature)
    if validator.is_async:
        raise InvalidError("validate must be a quick, plain function. Put a check that waits in the tool itself.")
    return dataclasses.replace(signature, validator=validator)


def _check_options(
    flags: tuple[object, ...], timeout: object, on_unknown: object, reconcile: object, description: object
) -> None:
    if not all(isinstance(flag, bool) for flag in flags):
        raise InvalidError("approval, read_only and idempotent must be True or False.")
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise InvalidError("timeout must be a number of seconds above 0.")
    if on_unknown not in ("ask", "report"):
        raise InvalidError('on_unknown must be "ask" or "report".')
    if reconcile is not None and not callable(reconcile):
        raise InvalidError("reconcile must be a function.")
    if description is not None and not isinstance(description, str):
        raise InvalidError("description must be a string.")
