"""Agents as tools, and runs as their results."""

import re
from typing import Any

from msgspec import Struct

from threadline.client import Client
from threadline.core.runs import Run
from threadline.core.values import as_text, digest
from threadline.forms import flaws_in
from threadline.store.registry import BUILT_IN, AgentInfo
from threadline_gateway.protocols.jsonrpc import INVALID_PARAMS, Json, RpcError
from threadline_gateway.protocols.turns import first_question, what_waits

CONTINUE, CANCEL = "threadline_continue", "threadline_cancel"

_UNFIT = re.compile(r"[^A-Za-z0-9_-]")
_TEXT = {"type": "string"}
_STANDING = {
    "thread": _TEXT,
    "run": _TEXT,
    "status": {"enum": ["queued", "running", "waiting", "completed", "failed", "cancelled"]},
    "stop_reason": _TEXT,
    "waiting": {"type": "array", "items": {"type": "object"}},
    "error": {"type": "object"},
}


class Task(Struct, forbid_unknown_fields=True):
    input: Any
    thread: str | None = None


class Place(Struct, forbid_unknown_fields=True):
    thread: str
    run: str


class Continuation(Place):
    answer: str | Json | None = None


async def list_tools(client: Client) -> list[Json]:
    place = {"thread": _TEXT, "run": _TEXT}
    answer = {"anyOf": [_TEXT, {"type": "object"}], "description": "Only if the run has asked a question."}
    go_on = (
        "Answer an agent's question, or fetch the result of a run that was waiting for a person. "
        "It cannot approve anything."
    )
    result = _object(_STANDING | {"output": {}}, "thread", "run", "status")
    return [
        *(_as_tool(agent) for agent in await client.agents() if not agent.stopped),
        {
            "name": CONTINUE,
            "description": go_on,
            "inputSchema": _object(place | {"answer": answer}, *place),
            "outputSchema": result,
        },
        {
            "name": CANCEL,
            "description": "End an agent's run. What it has already done stays done.",
            "inputSchema": _object(place, *place),
            "outputSchema": result,
            "annotations": {"idempotentHint": True},
        },
    ]


async def agent_behind(client: Client, tool: str) -> str:
    is_plain = tool == _tool_name(tool) and tool not in BUILT_IN
    if is_plain and await client.store.registry.knows(tool, client.tenant):
        return tool
    for agent in await client.agents():
        if _tool_name(agent.name) == tool:
            return agent.name
    raise RpcError(INVALID_PARAMS, f"There is no tool {tool[:100]!r}. tools/list names them.")


def _tool_name(agent: str) -> str:
    """Hosts pass the name on to a model's provider, which takes fewer characters than MCP does."""
    if 0 < len(agent) <= 64 and not _UNFIT.search(agent) and agent not in (CONTINUE, CANCEL):
        return agent
    return f"{_UNFIT.sub('_', agent)[:55]}_{digest(agent)[:8]}"


def _as_tool(agent: AgentInfo) -> Json:
    thread = _TEXT | {
        "description": "Leave out to begin a conversation. To go on with one, the `thread` of its result."
    }
    return {
        "name": _tool_name(agent.name),
        "title": agent.name,
        "description": agent.description or f"Give a task to the agent {agent.name}.",
        "inputSchema": _around("input", agent.input_schema or _TEXT, {"thread": thread}, "input"),
        "outputSchema": _around("output", agent.output_schema, _STANDING, "thread", "run", "status"),
    }


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _around(name: str, schema: Json, others: Json, *required: str) -> Json:
    """An object with `schema` as its property `name`. Definitions go to the top, where hosts look for them."""

    def moved(part: Any) -> Any:
        if isinstance(part, list):
            return [moved(each) for each in part]
        if not isinstance(part, dict):
            return part
        target = part.get("$ref")
        is_inner = isinstance(target, str) and re.match(r"#($|/(?!\$defs/))", target)
        inner = {"$ref": f"#/properties/{name}{str(target)[1:]}"} if is_inner else {}
        return {key: moved(value) for key, value in part.items()} | inner

    own = {key: value for key, value in moved(schema).items() if key not in ("$schema", "$id")}
    shared = {"$defs": own.pop("$defs")} if "$defs" in own else {}
    return _object({name: own} | others, *required) | shared


async def result_of(client: Client, run: Run) -> Json:
    """The text says all that the structure does, since many hosts show a model only one of them."""
    standing: Json = {"thread": run.thread, "run": run.id, "status": run.status}
    advice = ""
    if run.status == "completed":
        said = "" if run.output is None else as_text(run.output)
        standing["stop_reason"] = run.stop_reason or "stop"
    elif run.waiting:
        said = what_waits(run.waiting)
        when = "with the `answer`" if first_question(run.waiting) else "once a person has decided"
        advice = f"\nThe task is not done. Do not start it again: call {CONTINUE} {when}."
    else:
        said = run.error.message if run.error else f"The run is {run.status}."
    content = [{"type": "text", "text": text} for text in (said, as_text(standing) + advice) if text]
    if run.waiting:
        standing["waiting"] = run.waiting
    if run.error:
        standing["error"] = {"code": run.error.code, "message": run.error.message}
    if run.status == "completed" and await _fits_schema(client, run):
        standing["output"] = run.output
    return {"content": content, "structuredContent": standing, "isError": run.status in ("failed", "cancelled")}


async def _fits_schema(client: Client, run: Run) -> bool:
    """A run that was stopped early, or handed off, may have no output of the agent's type. Clients check."""
    if run.stop_reason == "stop" and run.answered_by is None:
        return True
    return not flaws_in((await client.get_agent(run.agent)).output_schema, run.output)


def refusal(error: Exception) -> Json:
    """As a result, so that the calling model can read it and do better."""
    return {"content": [{"type": "text", "text": str(error)}], "isError": True}
