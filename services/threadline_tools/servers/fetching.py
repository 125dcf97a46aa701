"""A server's prompts and resources."""

from collections.abc import Iterable

from mcp import Client
from pydantic import BaseModel

from threadline.core.messages import Message
from threadline.core.steps import Fetch, Fetched
from threadline_tools.servers.content import part_of
from threadline_tools.servers.pages import read_all

MAX_ENTRIES = 10_000


async def fetch(client: Client, request: Fetch) -> Fetched:
    match request.what:
        case "prompts":
            return _as_json(await read_all(client.list_prompts, lambda page: page.prompts, MAX_ENTRIES))
        case "prompt":
            prompt = await client.get_prompt(request.name, request.arguments)
            return Fetched(messages=tuple(Message(each.role, (part_of(each.content),)) for each in prompt.messages))
        case "resources":
            fixed = await read_all(client.list_resources, lambda page: page.resources, MAX_ENTRIES)
            templates = await read_all(
                client.list_resource_templates, lambda page: page.resource_templates, MAX_ENTRIES
            )
            return _as_json([*fixed, *templates])
        case "resource":
            return _as_json((await client.read_resource(request.name)).contents)
        case "recall":
            raise ValueError("An MCP server holds no memories to recall.")


def _as_json(entries: Iterable[BaseModel]) -> Fetched:
    return Fetched([entry.model_dump(mode="json", by_alias=True, exclude_none=True) for entry in entries])
