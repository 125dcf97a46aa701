"""An MCP server whose one tool asks for a form."""

from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("survey", log_level="CRITICAL")


class Opinion(BaseModel):
    stars: int
    again: bool
    channel: Literal["mail", "phone"] = "mail"


@server.tool()
def survey(opinion: Annotated[Opinion, Resolve(lambda: Elicit("How did we do?", Opinion))]) -> str:
    return f"{opinion.stars} {opinion.again} {opinion.channel}"


server.run()
