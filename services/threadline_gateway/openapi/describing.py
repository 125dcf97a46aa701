"""The OpenAPI document. The schemas come from the types that the routes read and write."""

import inspect
import re
from importlib.metadata import version
from typing import get_args

import msgspec

from threadline.client.checkpoints import LoadedCheckpoint
from threadline.core.events import Event
from threadline.core.runs import Run
from threadline.memory import requests
from threadline.memory.options import SCOPE_KINDS
from threadline_gateway import agents, checkpoints, memory, schedules, threads, topics, waiting
from threadline_gateway.access import OPEN_PATHS
from threadline_gateway.health import Health
from threadline_gateway.openapi.operations import OPERATIONS
from threadline_gateway.openapi.parts import Json, Operation, json_of, parameter, reference
from threadline_gateway.readiness import Readiness
from threadline_gateway.registries import AgentList, ProviderList, ToolboxList
from threadline_gateway.replies import PROBLEM_TYPE, Problem, Removal
from threadline_gateway.runs import Attachment, NewSignal, Signature, ThreadState

_OPTIONAL_BODIES = (Signature, NewSignal, threads.NewFork, checkpoints.NewCheckpoint)


def document() -> Json:
    paths: dict[str, Json] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Threadline", "version": version("threadline")},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer", "description": "An API key, or an OIDC token."}
            },
        },
    }


def _describe(operation: Operation) -> Json:
    ids = [
        parameter(name, "Whose memories.", "path", type="string", enum=list(SCOPE_KINDS))
        if name == "kind"
        else parameter(name, f"The {name} id, percent-encoded.", "path", type="string", minLength=1)
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    problem = {"description": "What went wrong.", "content": {PROBLEM_TYPE: {"schema": reference("Problem")}}}
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": [*ids, *operation.parameters],
        "responses": {**operation.replies, "default": problem},
    }
    if operation.body is not None:
        required = operation.body not in _OPTIONAL_BODIES
        described["requestBody"] = {"required": required, **json_of(operation.body.__name__, "At most 8 MiB of JSON.")}
    if operation.path in OPEN_PATHS:
        described["security"] = []
    return described


def _schemas() -> Json:
    lists = (waiting.WaitingPage, AgentList, ToolboxList, ProviderList)
    memories = (requests.MemoryPage, requests.MemoryMatches, memory.Forgetting, memory.PastRuns)
    bodies = [operation.body for operation in OPERATIONS if operation.body]
    teams = (topics.SubscriptionList, Removal, schedules.ScheduleList, agents.Pipeline)
    past = (threads.ThreadPage, threads.RunPage, threads.HistoryPage, checkpoints.CheckpointList, LoadedCheckpoint)
    types = (*past, *teams, *bodies, Run, ThreadState, *lists, *memories, Health, Readiness, Problem, *get_args(Event))
    _, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    for name, schema in schemas.items():
        if name not in [form.__name__ for form in (*bodies, Attachment)]:
            # A reply may gain fields in a later version, and an event always has its entry's beside its own.
            schema.pop("additionalProperties", None)
        if "description" in schema:  # Python keeps a docstring's indent before 3.13, and drops it since.
            schema["description"] = inspect.cleandoc(schema["description"])
    entry = {
        "description": "An event with its place in its thread. `at` is in seconds since the Unix epoch.",
        "type": "object",
        "properties": {"id": {"type": "integer"}, "at": {"type": "number"}},
        "required": ["id", "at"],
        "oneOf": [reference(event.__name__) for event in get_args(Event)],
    }
    page = {
        "description": "Unless `next` is null, pass it as `after` for more.",
        "type": "object",
        "properties": {"events": {"type": "array", "items": reference("Entry")}, "next": {"type": ["integer", "null"]}},
        "required": ["events", "next"],
    }
    return {**schemas, "Entry": entry, "EventPage": page}
