"""Every route of the REST API, with what it takes and gives."""

from typing import get_args

from threadline.core.runs import Status
from threadline.memory import requests
from threadline.postgres import listings
from threadline_gateway import agents, checkpoints, events, memory, schedules, threads, topics, waiting
from threadline_gateway.downloads import ARCHIVE_TYPE
from threadline_gateway.incoming import MAX_WAIT_SECONDS
from threadline_gateway.openapi.parts import Operation, json_of, limit, parameter, reference
from threadline_gateway.runs import NewAnswer, NewRun, NewSignal, Signature

_AFTER = parameter("after", "The `next` of the page before.", type="string")
_RUN = {"200": json_of("Run", "The run.")}
_WAIT = parameter(
    "wait", "Seconds to wait for the run to end or need a person.", type="number", minimum=0, maximum=MAX_WAIT_SECONDS
)
_EVENTS = {
    "200": {
        "description": "A page or, for `Accept: text/event-stream`, a stream that also carries token deltas.",
        "content": {
            "application/json": {"schema": reference("EventPage")},
            "text/event-stream": {"schema": {"type": "string"}},
        },
    },
    "204": {"description": "A stream was asked for, and `run` has no events after the given one."},
}
_EVENT_PARAMETERS = (
    parameter("after", "The id of the last event that the caller has.", type="integer", minimum=0),
    parameter("Last-Event-ID", "As `after`, which it overrides.", "header", type="integer", minimum=0),
    parameter("run", "Stop after the event that ends this run.", type="string", minLength=1),
    parameter("held", "Also give the replies and results that hooks have not passed.", type="boolean"),
    limit(events.DEFAULT_PAGE, events.MAX_PAGE),
)
_WAITING_PARAMETERS = (
    _AFTER,
    limit(waiting.DEFAULT_PAGE, waiting.MAX_PAGE),
)
_STATE = {"200": json_of("ThreadState", "The state.")}
_AT = parameter("at", "As it was just after the event with this id.", type="integer", minimum=0)
_WAITING = {"200": json_of("WaitingPage", "A page.")}
_PROVIDERS = {"200": json_of("ProviderList", "By name.")}
_READINESS = {"200": json_of("Readiness", "Ready."), "503": json_of("Readiness", "Not ready.")}
_METRICS = {"200": {"description": "Metrics.", "content": {"text/plain": {"schema": {"type": "string"}}}}}
_INDEX = {"200": {"description": "The routes.", "content": {"application/json": {"schema": {"type": "object"}}}}}
_THREAD = "/v1/threads/{thread}"
_MEMORY = "/v1/memory/{kind}/{owner}"
_ENTRY = _MEMORY + "/entries/{key}"
_REMEMBERED = {"200": json_of("MemoryEntry", "The memory.")}
_FORGOTTEN = {"200": json_of("Forgetting", "The key now holds nothing.")}
_MEMORIES = {"200": json_of("MemoryPage", "A page.")}
_MATCHES = {"200": json_of("MemoryMatches", "The best matches.")}
_PAST_RUNS = {"200": json_of("PastRuns", "The best matches.")}
_WRITE_ID = parameter("id", "The idempotency key.", type="string", minLength=1)
_MEMORY_PARAMETERS = (
    parameter("prefix", "Only keys that begin so.", type="string"),
    parameter("pattern", "Only values that contain this JSON.", type="string"),
    _AFTER,
    limit(requests.DEFAULT_PAGE, requests.MAX_PAGE),
)
_SUBSCRIBER = "/v1/topics/{topic}/subscribers/{agent}"
_SUBSCRIPTIONS = {"200": json_of("SubscriptionList", "By topic.")}
_OF_TOPIC = parameter("topic", "Only this topic's.", type="string")
_REMOVED = {"200": json_of("Removal", "It is no longer there.")}
_SCHEDULE, _SCHEDULED = "/v1/schedules/{schedule}", {"200": json_of("ListedSchedule", "The schedule.")}
_AGENT, _LISTED = "/v1/agents/{agent}", {"200": json_of("ListedAgent", "The agent.")}
_AGENT_FILTERS = (
    parameter("capability", "Only agents with it, or with one below it.", type="string"),
    parameter("tag", "Only agents with it.", type="string"),
)
_PIPELINE = {"200": json_of("Pipeline", "The agents, in order.")}
_TIME = "A Unix time, or one such as 2030-01-31T09:00:00Z."
_FILTERS = (
    parameter("q", "Part of an id, an input or an output, in any case.", type="string", maxLength=listings.MAX_TEXT),
    parameter("agent", "Only this agent's.", type="string"),
    parameter("user", "Only this user's.", type="string"),
    parameter("status", "Only those with it.", type="string", enum=list(get_args(Status))),
    parameter("since", f"From this time on. {_TIME}", type="string", examples=["1700000000"]),
    parameter("until", f"Before this time. {_TIME}", type="string", examples=["2100-01-01T00:00:00Z"]),
    _AFTER,
    limit(listings.DEFAULT_PAGE, listings.MAX_PAGE),
)
_LISTING = (*_FILTERS, parameter("children", "Include what other runs have started.", type="boolean"))
_THREADS, _RUNS = {"200": json_of("ThreadPage", "A page.")}, {"200": json_of("RunPage", "A page.")}
_HISTORY = {"200": json_of("HistoryPage", "A page.")}
_HISTORY_PARAMETERS = (
    parameter("after", "How many messages to pass over.", type="integer", minimum=0),
    _AT,
    limit(threads.DEFAULT_MESSAGES, threads.MAX_MESSAGES),
)
_ARCHIVE = {"200": {"description": "An archive.", "content": {ARCHIVE_TYPE: {"schema": {"type": "string"}}}}}
_CHECKPOINT, _SAVED = _THREAD + "/checkpoints/{checkpoint}", {"200": json_of("Checkpoint", "The checkpoint.")}
_CHECKPOINTS = {"200": json_of("CheckpointList", "In the order of their events.")}
_LOADED = {"200": json_of("LoadedCheckpoint", "With the conversation and the state as they were.")}
_DOCUMENT = {"200": _INDEX["200"] | {"description": "This document."}}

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
    Operation("GET", "/v1/runs", "listRuns", "List or search runs", _RUNS, _LISTING),
    Operation("GET", "/v1/threads", "listThreads", "List or search threads", _THREADS, _LISTING),
    Operation("GET", _THREAD, "getThread", "Read a thread", {"200": json_of("ThreadSummary", "The thread.")}),
    Operation("GET", _THREAD + "/runs", "listThreadRuns", "List a thread's runs", _RUNS, _FILTERS),
    Operation("GET", _THREAD + "/history", "getHistory", "Read the conversation", _HISTORY, _HISTORY_PARAMETERS),
    Operation("POST", _THREAD + "/forks", "forkThread", "Fork a thread", _RUN, body=threads.NewFork),
    Operation("GET", _THREAD + "/export", "exportThread", "Export a thread and its children", _ARCHIVE),
    Operation("GET", _THREAD + "/checkpoints", "listCheckpoints", "List a thread's checkpoints", _CHECKPOINTS),
    Operation("PUT", _CHECKPOINT, "saveCheckpoint", "Save a checkpoint", _SAVED, body=checkpoints.NewCheckpoint),
    Operation("GET", _CHECKPOINT, "getCheckpoint", "Read a checkpoint", _LOADED),
    Operation("DELETE", _CHECKPOINT, "deleteCheckpoint", "Delete a checkpoint", _REMOVED),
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
    Operation("PUT", _SUBSCRIBER, "subscribe", "Subscribe an agent", {"200": json_of("Subscription", "Subscribed.")}),
    Operation("DELETE", _SUBSCRIBER, "unsubscribe", "End a subscription", _REMOVED),
    Operation("POST", "/v1/delayed-runs", "runLater", "Start an agent later", _RUN, body=schedules.NewDelayedRun),
    Operation("GET", "/v1/schedules", "listSchedules", "List schedules", {"200": json_of("ScheduleList", "By name.")}),
    Operation("PUT", _SCHEDULE, "setSchedule", "Create or change a schedule", _SCHEDULED, body=schedules.NewSchedule),
    Operation("GET", _SCHEDULE, "getSchedule", "Read a schedule", _SCHEDULED),
    Operation("DELETE", _SCHEDULE, "deleteSchedule", "Delete a schedule", _REMOVED),
    Operation("POST", _SCHEDULE + "/pause", "pauseSchedule", "Pause a schedule", _SCHEDULED),
    Operation("POST", _SCHEDULE + "/resume", "resumeSchedule", "Resume a schedule", _SCHEDULED),
    Operation(
        "GET", "/v1/agents", "listAgents", "List the agents", {"200": json_of("AgentList", "By name.")}, _AGENT_FILTERS
    ),
    Operation("GET", _AGENT, "getAgent", "Read an agent", _LISTED),
    Operation("PUT", _AGENT, "setAgent", "Create or change a run-time agent", _LISTED, body=agents.NewAgent),
    Operation("DELETE", _AGENT, "deleteAgent", "Delete an agent", _REMOVED),
    Operation("POST", _AGENT + "/stop", "stopAgent", "Have a run-time agent refuse new runs", _LISTED),
    Operation("POST", _AGENT + "/start", "startAgent", "Have a stopped agent take runs again", _LISTED),
    Operation("POST", "/v1/pipelines/search", "findPipeline", "Find a pipeline", _PIPELINE, body=agents.PipelineSearch),
    Operation("GET", "/v1/tools", "listTools", "List the toolboxes", {"200": json_of("ToolboxList", "By name.")}),
    Operation("GET", "/v1/providers", "listProviders", "List the model providers", _PROVIDERS),
    Operation("GET", "/healthz", "getHealth", "Whether the gateway is alive", {"200": json_of("Health", "Alive.")}),
    Operation("GET", "/readyz", "getReadiness", "Whether a run could complete now", _READINESS),
    Operation("GET", "/metrics", "getMetrics", "Metrics for Prometheus", _METRICS),
    Operation("GET", "/openapi.json", "getDocument", "The OpenAPI document", _DOCUMENT),
    Operation("GET", "/", "getIndex", "List the routes", _INDEX),
)
