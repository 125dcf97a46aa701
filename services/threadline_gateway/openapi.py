"""The gateway's routes, described. The schemas come from the types that the routes read and write."""

import inspect
import re
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

import msgspec

from threadline.core.events import Event
from threadline.core.runs import Run
from threadline.memory import requests
from threadline.memory.options import SCOPE_KINDS
from threadline_gateway import agents, events, memory, schedules, topics, waiting
from threadline_gateway.access import OPEN_PATHS
from threadline_gateway.health import Health, Readiness
from threadline_gateway.incoming import MAX_WAIT_SECONDS
from threadline_gateway.registries import AgentList, ProviderList, ToolboxList
from threadline_gateway.replies import PROBLEM_TYPE, Problem
from threadline_gateway.runs import Attachment, NewAnswer, NewRun, NewSignal, Signature, ThreadState

Json = dict[str, Any]


class Operation(NamedTuple):
    method: str
    path: str
    name: str
    summary: str
    replies: Json
    parameters: tuple[Json, ...] = ()
    body: type | None = None


def _schema(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(name: str, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": _schema(name)}}}


def _parameter(name: str, description: str, place: str = "query", **schema: Any) -> Json:
    return {"name": name, "in": place, "description": description, "required": place == "path", "schema": schema}


def _limit(default: int, maximum: int) -> Json:
    return _parameter("limit", "The most in one page.", type="integer", minimum=1, maximum=maximum, default=default)


_RUN = {"200": _json("Run", "The run.")}
_WAIT = _parameter(
    "wait", "Seconds to wait for the run to end or need a person.", type="number", minimum=0, maximum=MAX_WAIT_SECONDS
)
_EVENTS = {
    "200": {
        "description": "A page or, for `Accept: text/event-stream`, a stream that also carries token deltas.",
        "content": {
            "application/json": {"schema": _schema("EventPage")},
            "text/event-stream": {"schema": {"type": "string"}},
        },
    },
    "204": {"description": "A stream was asked for, and `run` has no events after the given one."},
}
_EVENT_PARAMETERS = (
    _parameter("after", "The id of the last event that the caller has.", type="integer", minimum=0),
    _parameter("Last-Event-ID", "As `after`, which it overrides.", "header", type="integer", minimum=0),
    _parameter("run", "Stop after the event that ends this run.", type="string", minLength=1),
    _parameter("held", "Also give the replies and results that hooks have not passed.", type="boolean"),
    _limit(events.DEFAULT_PAGE, events.MAX_PAGE),
)
_WAITING_PARAMETERS = (
    _parameter("after", "The `next` of the page before.", type="string"),
    _limit(waiting.DEFAULT_PAGE, waiting.MAX_PAGE),
)
_STATE = {"200": _json("ThreadState", "The state.")}
_AT = _parameter("at", "As it was just after the event with this id.", type="integer", minimum=0)
_WAITING = {"200": _json("WaitingPage", "A page.")}
_PROVIDERS = {"200": _json("ProviderList", "By name.")}
_READINESS = {"200": _json("Readiness", "Ready."), "503": _json("Readiness", "Not ready.")}
_METRICS = {"200": {"description": "Metrics.", "content": {"text/plain": {"schema": {"type": "string"}}}}}
_INDEX = {"200": {"description": "The routes.", "content": {"application/json": {"schema": {"type": "object"}}}}}
_THREAD = "/v1/threads/{thread}"
_MEMORY = "/v1/memory/{kind}/{owner}"
_ENTRY = _MEMORY + "/entries/{key}"
_REMEMBERED = {"200": _json("MemoryEntry", "The memory.")}
_FORGOTTEN = {"200": _json("Forgetting", "The key now holds nothing.")}
_MEMORIES = {"200": _json("MemoryPage", "A page.")}
_MATCHES = {"200": _json("MemoryMatches", "The best matches.")}
_PAST_RUNS = {"200": _json("PastRuns", "The best matches.")}
_WRITE_ID = _parameter("id", "The idempotency key.", type="string", minLength=1)
_MEMORY_PARAMETERS = (
    _parameter("prefix", "Only keys that begin so.", type="string"),
    _parameter("pattern", "Only values that contain this JSON.", type="string"),
    _parameter("after", "The `next` of the page before.", type="string"),
    _limit(requests.DEFAULT_PAGE, requests.MAX_PAGE),
)
_SUBSCRIBER = "/v1/topics/{topic}/subscribers/{agent}"
_SUBSCRIPTIONS = {"200": _json("SubscriptionList", "By topic.")}
_OF_TOPIC = _parameter("topic", "Only this topic's.", type="string")
_REMOVED = {"200": _json("Removal", "It is no longer there.")}
_SCHEDULE, _SCHEDULED = "/v1/schedules/{schedule}", {"200": _json("ListedSchedule", "The schedule.")}
_AGENT, _LISTED = "/v1/agents/{agent}", {"200": _json("ListedAgent", "The agent.")}
_AGENT_FILTERS = (
    _parameter("capability", "Only agents with it, or with one below it.", type="string"),
    _parameter("tag", "Only agents with it.", type="string"),
)
_PIPELINE = {"200": _json("Pipeline", "The agents, in order.")}

OPERATIONS = (
    Operation("POST", "/v1/runs", "startRun", "Start a run", _RUN, body=NewRun),
    Operation("GET", _THREAD + "/runs/{run}", "getRun", "Read a run", _RUN, (_WAIT,)),
    Operation("POST", _THREAD + "/runs/{run}/cancel", "cancelRun", "Cancel a run", _RUN),
    Operation("POST", _THREAD + "/runs/{run}/pause", "pauseRun", "Pause a run", _RUN, body=Signature),
    Operation("POST", _THREAD + "/runs/{run}/resume", "resumeRun", "Resume a paused run", _RUN, body=Signature),
    Operation("POST", _THREAD + "/runs/{run}/signals/{name}", "signalRun", "Signal a workflow", _RUN, body=NewSignal),
    Operation("GET", _THREAD + "/state", "getState", "Read a thread's state", _STATE, (_AT,)),
    Operation("POST", _THREAD + "/answers/{waiting}", "answer", "Answer what a run waits for", _RUN, body=NewAnswer),
    Operation("GET", "/v1/waiting", "listWaiting", "List what waits for a person", _WAITING, _WAITING_PARAMETERS),
    Operation("GET", _THREAD + "/events", "getEvents", "Read or follow a thread's events", _EVENTS, _EVENT_PARAMETERS),
    Operation("PUT", _ENTRY, "remember", "Store a memory", _REMEMBERED, body=memory.NewMemory),
    Operation("GET", _ENTRY, "recall", "Read a memory", _REMEMBERED),
    Operation("DELETE", _ENTRY, "forget", "Remove a memory", _FORGOTTEN, (_WRITE_ID,)),
    Operation("GET", _MEMORY + "/entries", "listMemories", "List or query memories", _MEMORIES, _MEMORY_PARAMETERS),
    Operation("POST", _MEMORY + "/search", "searchMemories", "Search memories", _MATCHES, body=memory.MemorySearch),
    Operation(
        "POST",
        _MEMORY + "/conversations/search",
        "searchConversations",
        "Search past runs",
        _PAST_RUNS,
        body=memory.MemorySearch,
    ),
    Operation("POST", "/v1/topics/{topic}/messages", "publish", "Publish", _RUN, body=topics.NewPublication),
    Operation(
        "POST", "/v1/capabilities/{capability}/messages", "broadcast", "Broadcast", _RUN, body=topics.NewPublication
    ),
    Operation("GET", "/v1/subscriptions", "listSubscriptions", "List subscriptions", _SUBSCRIPTIONS, (_OF_TOPIC,)),
    Operation("PUT", _SUBSCRIBER, "subscribe", "Subscribe an agent", {"200": _json("Subscription", "Subscribed.")}),
    Operation("DELETE", _SUBSCRIBER, "unsubscribe", "End a subscription", _REMOVED),
    Operation("POST", "/v1/delayed-runs", "runLater", "Start an agent later", _RUN, body=schedules.NewDelayedRun),
    Operation("GET", "/v1/schedules", "listSchedules", "List schedules", {"200": _json("ScheduleList", "By name.")}),
    Operation("PUT", _SCHEDULE, "setSchedule", "Create or change a schedule", _SCHEDULED, body=schedules.NewSchedule),
    Operation("GET", _SCHEDULE, "getSchedule", "Read a schedule", _SCHEDULED),
    Operation("DELETE", _SCHEDULE, "deleteSchedule", "Delete a schedule", _REMOVED),
    Operation("POST", _SCHEDULE + "/pause", "pauseSchedule", "Pause a schedule", _SCHEDULED),
    Operation("POST", _SCHEDULE + "/resume", "resumeSchedule", "Resume a schedule", _SCHEDULED),
    Operation(
        "GET", "/v1/agents", "listAgents", "List the agents", {"200": _json("AgentList", "By name.")}, _AGENT_FILTERS
    ),
    Operation("GET", _AGENT, "getAgent", "Read an agent", _LISTED),
    Operation("PUT", _AGENT, "setAgent", "Create or change a run-time agent", _LISTED, body=agents.NewAgent),
    Operation("DELETE", _AGENT, "deleteAgent", "Delete an agent", _REMOVED),
    Operation("POST", _AGENT + "/stop", "stopAgent", "Have a run-time agent refuse new runs", _LISTED),
    Operation("POST", _AGENT + "/start", "startAgent", "Have a stopped agent take runs again", _LISTED),
    Operation("POST", "/v1/pipelines/search", "findPipeline", "Find a pipeline", _PIPELINE, body=agents.PipelineSearch),
    Operation("GET", "/v1/tools", "listTools", "List the toolboxes", {"200": _json("ToolboxList", "By name.")}),
    Operation("GET", "/v1/providers", "listProviders", "List the model providers", _PROVIDERS),
    Operation("GET", "/healthz", "getHealth", "Whether the gateway is alive", {"200": _json("Health", "Alive.")}),
    Operation("GET", "/readyz", "getReadiness", "Whether a run could complete now", _READINESS),
    Operation("GET", "/metrics", "getMetrics", "Metrics for Prometheus", _METRICS),
    Operation("GET", "/", "getIndex", "List the routes", _INDEX),
)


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
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "THREADLINE_API_KEY"}},
        },
    }


def _describe(operation: Operation) -> Json:
    ids = [
        _parameter(name, "Whose memories.", "path", type="string", enum=list(SCOPE_KINDS))
        if name == "kind"
        else _parameter(name, f"The {name} id, percent-encoded.", "path", type="string", minLength=1)
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    problem = {"description": "What went wrong.", "content": {PROBLEM_TYPE: {"schema": _schema("Problem")}}}
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": [*ids, *operation.parameters],
        "responses": {**operation.replies, "default": problem},
    }
    if operation.body is not None:
        required = operation.body is not Signature
        described["requestBody"] = {"required": required, **_json(operation.body.__name__, "At most 8 MiB of JSON.")}
    if operation.path in OPEN_PATHS:
        described["security"] = []
    return described


def _schemas() -> Json:
    lists = (waiting.WaitingPage, AgentList, ToolboxList, ProviderList)
    memories = (requests.MemoryPage, requests.MemoryMatches, memory.Forgetting, memory.PastRuns)
    bodies = [operation.body for operation in OPERATIONS if operation.body]
    teams = (topics.SubscriptionList, topics.Removal, schedules.ScheduleList, agents.Pipeline)
    types = (*teams, *bodies, Run, ThreadState, *lists, *memories, Health, Readiness, Problem, *get_args(Event))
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
        "oneOf": [_schema(event.__name__) for event in get_args(Event)],
    }
    page = {
        "description": "Unless `next` is null, pass it as `after` for more.",
        "type": "object",
        "properties": {"events": {"type": "array", "items": _schema("Entry")}, "next": {"type": ["integer", "null"]}},
        "required": ["events", "next"],
    }
    return {**schemas, "Entry": entry, "EventPage": page}
