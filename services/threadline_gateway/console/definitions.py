"""Creating, changing, starting and stopping run-time agents, whose definitions are typed as YAML."""

import asyncio
import re
from pathlib import Path
from typing import Any

from litestar import get, post
from litestar.response.base import ASGIResponse

from threadline.client import Client
from threadline.client.registering import MAX_DEFINITION_BYTES
from threadline.errors import ConflictError, InvalidError, NotFoundError, SetupError, TooLargeError
from threadline_gateway.console.forms import read_form
from threadline_gateway.console.pages import page, redirect
from threadline_gateway.console.wording import segment
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import path_id
from threadline_gateway.roles import needs

MAX_YAML_BYTES = 2 * MAX_DEFINITION_BYTES
"""Leaves room for indents and comments."""

# A mistake is worded as if the text were a section of threadline.yaml.
_PLACE = re.compile(r" in agents\.Definition(?=\.(?: |$))|agents\.Definition\.")
_AGENT = "/console/agents/{agent:str}"


# Not under /console/agents/, where any word may be an agent's name.
@get("/console/new-agent", opt=needs("admin"))
async def new_agent(request: Request) -> ASGIResponse:
    choices = await _choices(context_of(request).client)
    return page(request, "agent_form.html", section="agents", agent=None, definition="", choices=choices)


@post("/console/agents", opt=needs("admin"))
async def create_agent(request: Request) -> ASGIResponse:
    client, form = context_of(request).client, await read_form(request)
    name, definition = form.required("name").strip(), await _read(form.required("definition"))
    if any(agent.name == name for agent in await client.store.registry.agents(client.tenant)):
        raise ConflictError(f"There is already an agent {name!r}. Choose another name, or edit that one.")
    await client.set_agent(name, definition)
    return redirect(f"/console/agents/{segment(name)}")


@get(_AGENT + "/edit", opt=needs("admin"))
async def edit_agent(request: Request) -> ASGIResponse:
    client = context_of(request).client
    agent = await client.get_agent(path_id(request, "agent"))
    if agent.definition is None:
        raise ConflictError(f"The agent {agent.name!r} is deployed from files, and can be changed only there.")
    definition, choices = as_yaml(agent.definition), await _choices(client)
    return page(request, "agent_form.html", agent=agent, definition=definition, choices=choices)


@post(_AGENT, opt=needs("admin"))
async def save_agent(request: Request) -> ASGIResponse:
    client, name, form = context_of(request).client, path_id(request, "agent"), await read_form(request)
    definition, agent = await _read(form.required("definition")), await client.get_agent(name)
    if agent.revision is not None and form.text("revision") != str(agent.revision) and definition != agent.definition:
        raise ConflictError(
            f"The agent has been changed since this page was opened, and is now at revision {agent.revision}. "
            "Copy your text, and reload the page."
        )
    await client.set_agent(name, definition)
    return redirect(f"/console/agents/{segment(name)}")


@post(_AGENT + "/{action:str}", opt=needs("admin"))
async def switch_agent(request: Request) -> ASGIResponse:
    client, name = context_of(request).client, path_id(request, "agent")
    match request.path_params["action"]:
        case "start":
            await client.start_agent(name)
        case "stop":
            await client.stop_agent(name)
        case "delete":
            await client.delete_agent(name)
            return redirect("/console/agents")
        case _:
            raise NotFoundError("An agent's actions are start, stop and delete.")
    return redirect(f"/console/agents/{segment(name)}")


ROUTES = (new_agent, create_agent, edit_agent, save_agent, switch_agent)


def as_yaml(definition: dict[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            # In any other style, YAML takes these for line breaks or spaces, or the reader for a slip of the keyboard.
            is_odd = not data.replace("\n", "").isprintable()
            return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_odd else "|" if "\n" in data else "")

    Dumper.add_representer(str, Dumper.represent_str)
    return yaml.dump(definition, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=MAX_YAML_BYTES)


def from_yaml(text: str) -> dict[str, Any]:
    from threadline.config.document import Document  # These are slow to import.
    from threadline.config.runtime_agents import typed_definition

    try:
        document = Document(Path("Definition"), text.lstrip("\ufeff"))
        definition = typed_definition(document)
    except SetupError as error:
        raise InvalidError(_PLACE.sub("", str(error))) from None
    return {key: definition[key] for key in document.data if key in definition} | definition  # In the order typed.


async def _read(text: str) -> dict[str, Any]:
    if len(text.encode()) > MAX_YAML_BYTES:
        raise TooLargeError(f"A definition may be up to {MAX_YAML_BYTES} bytes of YAML.")
    return await asyncio.to_thread(from_yaml, text)


async def _choices(client: Client) -> dict[str, list[str]]:
    """The names that a definition may use, by its key."""
    agents, boxes, providers = await asyncio.gather(
        client.store.registry.agents(client.tenant), client.tools(), client.models()
    )
    models = [alias for provider in providers for alias in provider.aliases]
    models += [model for agent in agents for model in agent.models]
    return {
        "model": sorted(set(models)),
        "servers": [box.name for box in boxes if "/" not in box.name],
        "agents": [agent.name for agent in agents],
    }
