"""Agent cards: one for each agent, and the gateway's own, which has each agent as a skill."""

from collections.abc import Sequence
from importlib import metadata
from urllib.parse import quote

from threadline.errors import NotFoundError
from threadline.store.registry import AgentInfo
from threadline_gateway.context import Request, context_of
from threadline_gateway.protocols.jsonrpc import Json

VERSION = "1.0"

_TEXT, _JSON = "text/plain", "application/json"
_BEARER = {
    "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
    "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
}


def card_of(request: Request, agent: AgentInfo) -> Json:
    about = {"name": agent.name, "description": _description(agent), "version": agent.version or "0"}
    return about | _card(request, f"/a2a/{quote(agent.name, safe='')}", [agent])


def card_of_all(request: Request, agents: Sequence[AgentInfo]) -> Json:
    if not agents:
        raise NotFoundError("There is no agent to describe. Deploy one.")
    if len(agents) == 1:
        return card_of(request, agents[0])
    description = "Each skill is an agent. Name one as `agent` in a message's metadata, or use its card at /a2a/NAME."
    about = {"name": "Threadline", "description": description, "version": metadata.version("threadline")}
    return about | _card(request, "/a2a", agents)


def _card(request: Request, path: str, agents: Sequence[AgentInfo]) -> Json:
    scheme = "https" if request.headers.get("x-forwarded-proto", "").startswith("https") else request.scope["scheme"]
    url = f"{scheme}://{request.headers.get('host', 'localhost')}{path}"
    skills = [_skill(agent) for agent in agents]
    return {
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
        "capabilities": {"streaming": True, "pushNotifications": False},
        "defaultInputModes": list(dict.fromkeys(mode for skill in skills for mode in skill["inputModes"])),
        "defaultOutputModes": list(dict.fromkeys(mode for skill in skills for mode in skill["outputModes"])),
        "skills": skills,
    } | (_BEARER if context_of(request).access.has_keys else {})


def _skill(agent: AgentInfo) -> Json:
    return {
        "id": agent.name,
        "name": agent.name,
        "description": _description(agent),
        "tags": [*agent.tags, *agent.capabilities] or ["agent"],
        "inputModes": [*_modes(agent.input_schema), "image/*", "application/pdf"],
        "outputModes": _modes(agent.output_schema),
    }


def _description(agent: AgentInfo) -> str:
    return agent.description or f"The agent {agent.name}."


def _modes(schema: Json) -> list[str]:
    return [_TEXT, _JSON] if not schema else [_TEXT] if schema.get("type") == "string" else [_JSON]
