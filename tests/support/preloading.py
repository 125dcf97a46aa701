"""The work that the fork server does once, so that no process that it starts has to."""

import gc
import importlib
import pkgutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from runpy import run_path
from unittest.mock import Mock, patch

TESTS = Path(__file__).parents[1]
SERVICES = ("agent", "llm", "tools", "memory", "projector", "gateway")
PACKAGES = ("threadline", "threadline_cli", *(f"threadline_{name}" for name in SERVICES))
LEFT_OUT = ("threadline.testing", "threadline_cli.__main__", "threadline_cli.stack.programs.conda_solver")
MODULES = (
    "mcp.server.mcpserver",
    "mcp_server_time",
    "rich.live",
    "rich.markdown",
    "rich.table",
    "jsonschema",
    "re2",
    "httpcore",
)

_for_good = ExitStack()


def preload(shared):
    """Gives a function for each fork to call, once it has its own streams and environment."""
    importlib.import_module("threadline_cli.lean_import").import_nats()
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name not in LEFT_OUT:
                importlib.import_module(module.name)
    for name in MODULES:
        importlib.import_module(name)
    importlib.import_module("threadline_llm.prices").load_catalogue()
    _build_the_commands()
    _build_a_router()
    _for_good.enter_context(run_path(TESTS / "support" / "postgres_template.py")["copying_clusters"](shared))
    return _renewing_consoles()


def _build_the_commands():
    import typer.main

    from threadline_cli.main import app

    _for_good.enter_context(patch.object(typer.main, "get_command", cache(typer.main.get_command)))(app)


def _build_a_router():
    from threadline_gateway import app

    lending = run_path(TESTS / "gateway" / "routers.py")["lending"]
    with lending() as borrow, patch.object(app, "Litestar", borrow):
        app.App(Mock(**{"access.origins": []}))
    _for_good.enter_context(patch.object(app, "Litestar", _for_good.enter_context(lending())))


def _renewing_consoles():
    """A console looks at the terminal as it is made."""
    from rich.console import Console

    consoles = [each for each in gc.get_objects() if issubclass(type(each), Console)]

    def renew():
        for console in consoles:
            console.__init__(stderr=console.stderr)

    return renew
