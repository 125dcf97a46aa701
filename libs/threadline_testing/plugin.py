"""The pytest plugin. It loads the kit only for a test that asks for it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from threadline_testing.app import TestApp


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Lets tests and conftest files anywhere in a project `import app`."""
    for named in early_config.known_args_namespace.file_or_dir or ["."]:
        path = (early_config.invocation_params.dir / named.partition("::")[0]).resolve()
        for folder in (path, *path.parents):
            if _is_project(folder):
                sys.path.append(str(folder))  # Last, as the services put it.
                return


def _is_project(folder: Path) -> bool:
    """Both files, since pytest loads this for every suite, and many other projects have an app.py."""
    try:
        return (folder / "app.py").is_file() and (folder / "threadline.yaml").is_file()
    except OSError:  # An argument may be any text, such as the value of another plugin's option.
        return False


@pytest.fixture
def threadline_app() -> "Iterator[Callable[..., TestApp]]":
    """Starts a `threadline.testing.TestApp` with the arguments given, and closes it after the test."""
    from threadline_testing.app import TestApp

    with ExitStack() as exits:

        def start(*members: Any, **options: Any) -> TestApp:
            return exits.enter_context(TestApp(*members, **options))

        yield start
