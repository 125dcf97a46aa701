"""The pytest plugin. It loads the kit only for a test that asks for it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from threadline_testing.app import TestApp


@pytest.fixture
def threadline_app() -> "Iterator[Callable[..., TestApp]]":
    """Starts a `threadline.testing.TestApp` with the arguments given, and closes it after the test."""
    from threadline_testing.app import TestApp

    with ExitStack() as exits:

        def start(*members: Any, **options: Any) -> TestApp:
            return exits.enter_context(TestApp(*members, **options))

        yield start
