"""The real tools service, with fakes in place of some functions and of every MCP server, and a record of calls."""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from fnmatch import fnmatchcase
from typing import Any

from msgspec import structs

from threadline.agents import Agent
from threadline.calls import Call
from threadline.config import CONFIG_FILE, Config
from threadline.config.document import Document
from threadline.config.files import suggest
from threadline.core.steps import CallTool, Result
from threadline.core.values import Failure
from threadline.errors import InvalidError, SetupError
from threadline.project import Project
from threadline.store import Store
from threadline.toolboxes import Toolbox
from threadline.tools.signature import Signature
from threadline_testing.crashes import Crashes
from threadline_testing.models import ScriptError
from threadline_tools import toolbox as served
from threadline_tools.functions import AnyTool
from threadline_tools.service import serve

Servers = Mapping[str, Sequence[Callable[..., Any]]]

_NEVER_RAN = ("invalid_arguments", "unknown_tool")


class Tools:
    """It works on copies, so the app's own objects stay as they are for the next test."""

    def __init__(
        self,
        project: Project,
        fakes: Mapping[str, Any],
        servers: Servers,
        crashes: Crashes,
        fail: Callable[[BaseException], None],
    ) -> None:
        self.calls: list[Call] = []
        self._fakes = fakes
        self._crashes = crashes
        self._fail = fail
        self._names: dict[str, None] = {}
        # With no servers in it, the service can start or reach none.
        self._config = Config(project.config.folder, Document(project.config.folder / CONFIG_FILE, ""))
        agents = project.agents.values()
        named = [name for agent in agents for name in (*agent.servers, *agent.toolboxes) if isinstance(name, str)]
        foreign = [name for name in (*project.config.server_names, *named) if name not in project.toolboxes]
        for name in servers.keys() - foreign:
            raise SetupError(f"The app has no MCP server {name!r} to fake. {_advice(name, foreign)}")
        self._missing = set(foreign) - servers.keys()
        boxes = {name: _stand_in(name, servers.get(name, ()), project.config) for name in foreign}
        self._toolboxes = {name: self._toolbox(box) for name, box in (project.toolboxes | boxes).items()}
        self._agents = [self._agent(agent) for agent in agents]
        for name in fakes:
            self.check_name(name)

    def check_name(self, tool: str) -> None:
        """A misspelt name would let the real tool run, or make `== []` pass."""
        if tool not in self._names:
            raise SetupError(f"The app has no Python tool or faked tool {tool!r}. {_advice(tool, list(self._names))}")

    def serve(self, store: Store) -> AbstractAsyncContextManager[list[str]]:
        boxes = self._toolboxes.values()
        return serve(store, self._agents, self._config, toolboxes=boxes, drain=0, perform=self._perform)

    async def _perform(self, toolbox: served.Toolbox, call: Call) -> Result | Failure:
        request = call.request
        if (name := getattr(request, "toolbox", None)) in self._missing:
            mend = f"Give functions for its tools, as in servers={{{name!r}: [...]}}."
            self._fail(ScriptError(f"The agent {call.agent!r} needs {name!r}, which is outside this process. {mend}"))
            return Failure("server_unavailable", f"The test has no fake for {name!r}.")
        if not isinstance(request, CallTool):
            return await served.perform(toolbox, call)
        self._crashes.at_tool("before", request.tool)
        await asyncio.sleep(0)  # If this service was killed just now, it ends here.
        self.calls.append(call)
        outcome = await served.perform(toolbox, call)
        if isinstance(outcome, Failure) and outcome.code in _NEVER_RAN:
            self.calls.remove(call)
        else:
            self._crashes.at_tool("after", request.tool)
        return outcome

    def _agent(self, agent: Agent) -> Agent:
        twin = copy.copy(agent)
        held = [self._toolboxes[each.name] if isinstance(each, Toolbox) else each for each in agent.toolboxes]
        object.__setattr__(twin, "toolboxes", held)
        object.__setattr__(twin, "own_tools", self._with_fakes(agent.own_tools))
        return twin

    def _toolbox(self, toolbox: Toolbox) -> Toolbox:
        twin = copy.copy(toolbox)
        twin.tools = self._with_fakes(toolbox.tools)
        if toolbox.tools.keys() <= self._fakes.keys():
            twin.resources = {}
        return twin

    def _with_fakes(self, tools: Mapping[str, AnyTool]) -> dict[str, AnyTool]:
        self._names |= dict.fromkeys(tools)
        return {name: self._faked(tool) if name in self._fakes else tool for name, tool in tools.items()}

    def _faked(self, tool: AnyTool) -> AnyTool:
        """The schema, the validator and the rules are the real tool's. None of its code that acts is left."""
        fake, twin = self._fakes[tool.name], copy.copy(tool)
        is_tool = isinstance(fake, type(tool))
        twin.resources, twin.reconcile = (fake.resources, fake.reconcile) if is_tool else ({}, None)
        try:
            signature = Signature.of_hook("its fake", fake.function if is_tool else _as_function(fake), tool.signature)
        except InvalidError as error:
            raise SetupError(f"Tool {tool.name!r}: {error}") from None
        function = _heard(signature.function, self._fail)
        twin.signature = dataclasses.replace(signature, function=function, validator=tool.signature.validator)
        return twin


def _advice(name: str, known: Sequence[str]) -> str:
    return suggest(name, known) if known else "It has none."


def _as_function(fake: Any) -> Callable[..., Any]:
    is_error = isinstance(fake, BaseException) or (isinstance(fake, type) and issubclass(fake, BaseException))

    async def fixed() -> Any:
        if is_error:
            raise fake
        return fake

    if is_error or not callable(fake):
        return fixed
    if inspect.isroutine(fake) or not hasattr(fake, "assert_called"):
        function: Callable[..., Any] = fake
        return function
    return lambda **arguments: fake(**arguments)  # A mock, whose signature says nothing.


def _heard(function: Callable[..., Any], fail: Callable[[BaseException], None]) -> Callable[..., Any]:
    """An assertion in a fake is the test's. The tools service would only show it to the model."""

    async def finish(work: Awaitable[Any]) -> Any:
        try:
            return await work
        except AssertionError as error:
            fail(error)
            raise

    def begin(**arguments: Any) -> Any:
        try:
            value = function(**arguments)
        except AssertionError as error:
            fail(error)
            raise
        return finish(value) if inspect.isawaitable(value) else value

    async def whole(**arguments: Any) -> Any:
        return await begin(**arguments)

    return whole if inspect.iscoroutinefunction(function) else begin


def _stand_in(name: str, functions: Sequence[Callable[..., Any]], config: Config) -> Toolbox:
    """The config's approvals hold for it. They are read as written, since the server's secrets may not be set."""
    toolbox = Toolbox(name, functions)
    patterns = config.document.get(("mcp", "servers", name, "approval")) or []
    for tool in list(toolbox.tools.values()):
        if any(fnmatchcase(tool.name, each) for each in ([patterns] if isinstance(patterns, str) else patterns)):
            twin = toolbox.tools[tool.name] = copy.copy(tool)
            twin.spec = structs.replace(tool.spec, approval=True)
    return toolbox
