"""Which of a function's parameters the model fills, and which one takes the context."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Self

from threadline.errors import MISSPELT_LIKENESS, InvalidError
from threadline.state import StateType
from threadline.tools.context import ToolContext


@dataclass(frozen=True)
class Signature:
    function: Callable[..., Any]
    is_async: bool
    arguments: tuple[Parameter, ...]
    contexts: tuple[str, ...]
    state: StateType | None = None
    """The `T` of its `ToolContext[T]`."""
    validator: "Signature | None" = None

    @classmethod
    def of_tool(cls, function: Callable[..., Any]) -> Self:
        arguments, contexts, state = [], [], None
        for parameter in _parameters(function):
            name = parameter.name
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise InvalidError(f"a model cannot fill *{name} or **{name}. Name each parameter, or take a list.")
            if is_context(parameter.annotation):
                contexts.append(name)
                state = state or _state_type(parameter.annotation)
            elif name == "ctx" and parameter.annotation is Parameter.empty:
                raise InvalidError("ctx has no type hint, so the model would fill it. Write ctx: ToolContext.")
            elif name == "self":
                raise InvalidError("it is a method with no object. Use tools=[tool(shop.refund)] on an instance.")
            else:
                arguments.append(parameter)
        return cls(function, _is_async(function), tuple(arguments), tuple(contexts), state)

    @classmethod
    def of_hook(cls, option: str, function: Callable[..., Any], tool: "Signature") -> Self:
        """`reconcile` or `validate` may be a lambda, with no annotations, so its context is also found by name."""
        offered = {parameter.name: parameter for parameter in tool.arguments}
        wanted: dict[str, Parameter] = {}
        contexts, state = [], tool.state
        parameters = _parameters(function)
        untaken = offered.keys() - {parameter.name for parameter in parameters}
        for parameter in parameters:
            name = parameter.name
            if parameter.kind is Parameter.VAR_KEYWORD:
                wanted |= {each: offered[each] for each in offered if each not in contexts}
            elif is_context(parameter.annotation) or (name not in offered and name in ("ctx", *tool.contexts)):
                contexts.append(name)
                state = _state_type(parameter.annotation) or state
            elif name in offered:
                wanted[name] = offered[name]
            elif parameter.default is Parameter.empty or get_close_matches(name, untaken, cutoff=MISSPELT_LIKENESS):
                choices = ", ".join([*offered, "ctx"])
                raise InvalidError(f"{option} takes {name!r}, which the tool does not. It may take: {choices}.")
        return cls(function, _is_async(function), tuple(wanted.values()), tuple(contexts), state)

    def bind(self, values: Mapping[str, Any], context: ToolContext) -> Callable[[], Any]:
        """The function, ready to call, given the tool's validated arguments. Raises if its validator objects."""
        if self.validator is not None:
            _demand_consent(self.validator.bind(values, context))
        keywords = {parameter.name: values[parameter.name] for parameter in self.arguments}
        return functools.partial(self.function, **keywords, **dict.fromkeys(self.contexts, context))


def _demand_consent(validate: Callable[[], Any]) -> None:
    from threadline.tools.schema import refusal

    try:
        verdict = validate()
    except ValueError as error:
        raise refusal([((), str(error) or "They are not allowed")]) from None
    if verdict is False:
        raise refusal([((), "They are not allowed")])
    if verdict is not None and verdict is not True:
        # It may be a complaint, or a coroutine that has checked nothing yet. Neither may pass for consent.
        if inspect.iscoroutine(verdict):
            verdict.close()
        raise TypeError(f"validate returned a {type(verdict).__name__}. It must return None, True or False.")


def underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    """What holds the code and the docstring of a partial or of a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "__wrapped__"):
        return function
    return type(function).__call__


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(underlying(function))


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    """With their annotations evaluated, and without those that a partial has fixed."""
    code = inspect.unwrap(underlying(function))
    if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
        raise InvalidError("it yields, and a tool has one result. Return a list instead.")
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InvalidError("Python cannot read its parameters. Wrap it in a function of your own.") from None
    if any(parameter.kind is Parameter.POSITIONAL_ONLY for parameter in parameters):
        raise InvalidError("a model gives arguments by name. Remove the / from its parameters.")
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    scope = getattr(code, "__globals__", {})
    return [_evaluated(parameter, scope) for parameter in parameters if parameter.name not in fixed]


def _evaluated(parameter: Parameter, scope: dict[str, Any]) -> Parameter:
    if parameter.annotation is Parameter.empty:
        return parameter
    # One at a time: the error can then name the parameter, and the return type, which nothing needs, is left alone.
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return parameter.replace(annotation=typing.get_type_hints(holder, scope, include_extras=True)["hint"])
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise InvalidError(
            f"the type of {parameter.name!r} cannot be read ({error}). Define or import it above the tool, "
            "at the top level of the module."
        ) from None


def is_context(annotation: object) -> bool:
    if typing.get_origin(annotation) in (Annotated, typing.Union, UnionType):
        return any(map(is_context, typing.get_args(annotation)))
    return (typing.get_origin(annotation) or annotation) is ToolContext


def _state_type(annotation: object) -> StateType | None:
    inner = typing.get_args(annotation)
    if typing.get_origin(annotation) is ToolContext:
        return None if inner[0] is Any else StateType(inner[0])
    return next((_state_type(each) for each in inner if is_context(each)), None)
