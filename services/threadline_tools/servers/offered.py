"""The tools that a server offers, and whether a call fits one."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from mcp import Client
from mcp_types import Tool
from referencing import Registry

from threadline.core.steps import CallTool, ToolSpec
from threadline.core.values import Failure
from threadline.errors import TooLargeError
from threadline.tools.schema import MAX_PROBLEMS, refusal
from threadline_tools.outcomes import failure, unknown_tool
from threadline_tools.toolbox import Listing

MAX_PAGES = 100
MAX_TOOLS = 1000


class Offered:
    def __init__(self, tools: Iterable[Tool]) -> None:
        # A server's own word that a tool is idempotent is not taken: were it wrong, an effect would be repeated.
        self._specs = {tool.name: ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in tools}
        self.listing = Listing.of(tuple(self._specs.values()))

    def refusal(self, request: CallTool) -> Failure | None:
        if (spec := self._specs.get(request.tool)) is None:
            return unknown_tool(request.tool, self._specs)
        problems = []
        # What cannot be checked here (a remote $ref, a pattern that Python cannot read) is left to the server.
        with suppress(Exception):
            dialect = validator_for(spec.parameters, default=Draft202012Validator)
            # An empty registry, because the default one fetches any URL that a schema names.
            validator = dialect(spec.parameters, registry=Registry())
            for error in islice(validator.iter_errors(request.arguments), MAX_PROBLEMS):
                problems.append((error.absolute_path, error.message))
        return failure("invalid_arguments", str(refusal(problems))) if problems else None


async def list_tools(client: Client) -> Offered:
    tools: list[Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return Offered(tools)
    raise TooLargeError(f"Its list is over the limit of {MAX_TOOLS} tools or {MAX_PAGES} pages.")
