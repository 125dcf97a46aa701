"""Tools that are declared together: an agent's own, or a shared set."""

from collections.abc import Callable, Sequence
from typing import Any

from threadline.discovery.labels import check_declared_name
from threadline.errors import SetupError
from threadline.resources import Openers, check_openers
from threadline.tools import Tool, tool


class Toolbox:
    """Tools under a name, which any agent on the bus can use."""

    def __init__(
        self, name: str, tools: Sequence[Tool[..., Any] | Callable[..., Any]], *, resources: Openers | None = None
    ) -> None:
        check_declared_name("a toolbox", name)
        self.resources = {} if resources is None else resources
        check_openers(f"Toolbox {name!r}", self.resources)
        self.name = name
        self.tools = tools_by_name(f"Toolbox {name!r}", tools)


def tools_by_name(whose: str, functions: Sequence[Callable[..., Any]]) -> dict[str, Tool[..., Any]]:
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise SetupError(f"{whose}: tools must be a list of functions, such as tools=[refund].")
    tools: dict[str, Tool[..., Any]] = {}
    for function in functions:
        made = function if isinstance(function, Tool) else tool(function)
        if tools.setdefault(made.name, made) is not made:
            raise SetupError(f"{whose} has two tools named {made.name!r}. Rename one.")
    return tools
