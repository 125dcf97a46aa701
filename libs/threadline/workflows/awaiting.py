"""Catches a forgotten `await`, which would otherwise make `if ctx.approve(...)` always true."""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NoReturn, TypeVar, cast

from threadline.failures import ProcessingError

Method = TypeVar("Method", bound=Callable[..., Any])


class Unawaited(Coroutine[Any, Any, Any]):
    def __init__(self, name: str, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._name = name
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def __bool__(self) -> NoReturn:
        self.close()
        raise ProcessingError(f"ctx.{self._name}(...) was tested before it had run. Put `await` before it.")

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


def must_be_awaited(method: Method) -> Method:
    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Unawaited:
        return Unawaited(method.__name__, method(*arguments, **options))

    return cast(Method, call)
