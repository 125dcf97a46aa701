"""An MCP result, as the parts of a message."""

import base64
from contextlib import suppress

import mcp_types as mcp

from threadline.config.redaction import redact
from threadline.core.messages import Media, Text
from threadline.core.steps import ToolOutput
from threadline.core.values import as_text
from threadline_tools.outcomes import Outcome, failure


def outcome_of(result: mcp.CallToolResult, secrets: set[str]) -> Outcome:
    parts = [part_of(block) for block in result.content]
    # A server that sends both is meant to say the same in each, and the model need not read it twice.
    if result.structured_content is not None and not any(isinstance(each, mcp.TextContent) for each in result.content):
        parts.append(Text(as_text(result.structured_content)))
    output = ToolOutput(tuple(parts) or (Text(""),))
    if result.is_error:
        return failure("tool_error", redact(output.text, secrets) or "The tool failed, and gave no reason.")
    return output


def part_of(block: mcp.ContentBlock) -> Text | Media:
    match block:
        case mcp.TextContent():
            return Text(block.text)
        case mcp.ImageContent() | mcp.AudioContent():
            return _media(block.mime_type, block.data)
        case mcp.ResourceLink():
            return Text(f"{block.name}: {block.uri}")
    resource = block.resource
    if isinstance(resource, mcp.TextResourceContents):
        return Text(resource.text)
    return _media(resource.mime_type or "application/octet-stream", resource.blob, str(resource.uri))


def _media(media_type: str, data: str, name: str | None = None) -> Text | Media:
    try:
        content = base64.b64decode(data)
    except ValueError:
        return Text(f"[The tool sent {media_type} data that is not valid base64.]")
    if media_type.startswith("text/"):  # Every model can read text, and few take it as a file.
        with suppress(UnicodeError):
            return Text(content.decode())
    return Media(media_type, content, name=name)
