"""The tools that a server offers, and whether a call fits one."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from mcp import Client
from mcp_types import Tool

from threadline.config import ServerConfig
from threadline.core.steps import CallTool, ToolSpec
from threadline.core.values import Failure
from threadline.schema_checks import Checker
from threadline.tools.schema import MAX_PROBLEMS, refusal
from threadline_tools.outcomes import failure, no_longer_idempotent, unknown_tool
from threadline_tools.servers.pages import read_all
from threadline_tools.toolbox import Listing

MAX_TOOLS = 1000


class Offered:
    def __init__(self, tools: Iterable[Tool], config: ServerConfig) -> None:
        self._specs = {tool.name: _spec(tool, config) for tool in tools}
        self.idle_patterns = [
            each for each in config.approval if not any(fnmatchcase(name, each) for name in self._specs)
        ]
        self.listing = Listing.of(tuple(self._specs.values()))

    def refusal(self, request: CallTool) -> Failure | None:
        if (spec := self._specs.get(request.tool)) is None:
            return unknown_tool(request.tool, self._specs)
        if request.idempotent and not spec.idempotent:
            return no_longer_idempotent(spec.name)
        problems = []
        # What cannot be checked here (a remote $ref, a pattern with look-around) is left to the server.
        with suppress(Exception):
            for error in Checker(spec.parameters).flaws(request.arguments, MAX_PROBLEMS):
                problems.append((error.absolute_path, error.message))
        return failure("invalid_arguments", str(refusal(problems))) if problems else None


def _spec(tool: Tool, config: ServerConfig) -> ToolSpec:
    # Were a hint wrong, an effect would be repeated. So it counts only from a server that the user vouches for.
    hints = tool.annotations if config.trusted else None
    idempotent = hints is not None and bool(hints.read_only_hint or hints.idempotent_hint)
    approval = any(fnmatchcase(tool.name, pattern) for pattern in config.approval)
    read_only = hints is not None and bool(hints.read_only_hint)
    return ToolSpec(tool.name, tool.description or "", tool.input_schema, idempotent, approval, read_only=read_only)


async def list_tools(client: Client, config: ServerConfig) -> Offered:
    is_promised = client.server_capabilities.tools is not None
    return Offered(
        await read_all(client.list_tools, lambda page: page.tools, MAX_TOOLS, is_promised=is_promised), config
    )
