"""The bus as an AsyncAPI 3 document. Its addresses come from the code that names the real subjects."""

import re
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from threadline.core.thread import Address
from threadline.store.books import JOURNAL
from threadline.store.subjects import DEFAULT_NAMESPACE, DEFAULT_TENANT, JournalName, Subjects
from threadline_cli.schemas.messages import MESSAGES

_DESCRIPTION = (
    "Threadline's NATS subjects. Operations are named from Threadline's side: it receives what a client sends. "
    "In each parameter, percent-encode `.`, `*`, `>`, `%` and everything but visible ASCII."
)
_PARAMETERS: dict[str, dict[str, str]] = {
    "namespace": {"description": "THREADLINE_NAMESPACE.", "default": DEFAULT_NAMESPACE},
    "tenant": {"description": "Whose thread it is.", "default": DEFAULT_TENANT},
    "agent": {"description": "The agent's name."},
    "thread": {"description": "The thread's name."},
    "toolbox": {"description": "`agent/` and an agent's name for its Python tools, or else an MCP server's toolbox."},
    "attempt": {"description": "The step's idempotency key, a hyphen, and the attempt's number."},
    "kept": {"description": "From the `resume` of the question."},
    "service": {"description": "agent, llm, tools, memory, projector or gateway."},
    "scope": {"description": "thread, user or agent."},
    "owner": {"description": "The thread, user or agent whose memories they are."},
}


class Channel(NamedTuple):
    subject: str
    action: Literal["send", "receive"]
    messages: tuple[str, ...]
    description: str
    replies: tuple[str, ...] = ()


def channels() -> dict[str, Channel]:
    subjects, thread = Subjects(DEFAULT_NAMESPACE), Address("{tenant}", "{thread}")
    return {
        "commands": Channel(
            subjects.inbox(thread, "{agent}", "command"),
            "receive",
            ("command", "reference"),
            "Start, pause, resume or cancel a run, or answer it. Publish through JetStream, which stores it.",
        ),
        "notices": Channel(
            subjects.inbox(thread, "{agent}", "internal"),
            "receive",
            ("notice", "reference"),
            "Results that no owner confirmed, and timers that fired. Only services publish here.",
        ),
        "log": Channel(subjects.log(thread), "send", ("commit",), "A thread's commits, kept in the LOG stream."),
        "feed": Channel(
            subjects.feed(thread),
            "send",
            ("commit",),
            "Each commit as it is stored. On a gap in `number`, read what was missed from the log.",
        ),
        "deltas": Channel(subjects.deltas(thread), "send", ("delta",), "A model's reply as it is written. Not stored."),
        "outcomes": Channel(subjects.feed(thread, "outcome"), "send", ("outcome",), "A run that ends or waits."),
        "model_calls": Channel(
            subjects.model_calls, "receive", ("call",), "For the llm service's queue group.", ("working", "report")
        ),
        "tool_calls": Channel(
            subjects.tool_calls("{toolbox}"),
            "receive",
            ("call",),
            "For a toolbox's queue group.",
            ("working", "report"),
        ),
        "kept_calls": Channel(
            subjects.kept_call("{kept}"),
            "receive",
            ("call", "signal", "empty"),
            "Takes a person's answer to the tools replica that keeps an MCP server's call open for it.",
            ("report", "empty"),
        ),
        "holder": Channel(
            subjects.holder("{attempt}", 1).removesuffix("-1"),
            "receive",
            ("signal",),
            "Reaches the executor that holds an attempt.",
            ("working", "report"),
        ),
        "memory_calls": Channel(
            subjects.memory_calls, "receive", ("memory_request",), "Read or change memories.", ("memory_reply",)
        ),
        "memory_journal": Channel(
            subjects.journal(JournalName("{tenant}", "memory-{scope}", "{owner}")),
            "send",
            ("memory_commit",),
            "The writes to one scope of memory, kept in the LOG stream.",
        ),
        **{
            f"{kind}_journal": Channel(
                subjects.journal(JournalName("{tenant}", kind, JOURNAL)),
                "send",
                (f"{kind}_commit",),
                f"Changes to a tenant's {kind} at run time, kept in the LOG stream.",
            )
            for kind in ("agents", "schedules", "subscriptions", "keys")
        },
        "embedding_calls": Channel(
            subjects.embedding_calls, "receive", ("embed",), "For the llm service's queue group.", ("embedded",)
        ),
        "agents": Channel(subjects.registry("agent", "{agent}"), "send", ("agent",), "Known agents."),
        "toolboxes": Channel(subjects.registry("toolbox", "{toolbox}"), "send", ("toolbox",), "Known toolboxes."),
        "roll_call": Channel(subjects.roll_call, "receive", ("empty",), "Every replica replies.", ("replica",)),
        "service_ping": Channel(
            subjects.ping("{service}"), "receive", ("empty",), "The service's replicas reply.", ("replica",)
        ),
        "toolbox_ping": Channel(
            subjects.ping_toolbox("{toolbox}"), "receive", ("empty",), "Whoever serves it replies.", ("working",)
        ),
        "agent_ping": Channel(
            subjects.ping_agent("{agent}"), "receive", ("empty",), "The agent's workers reply.", ("replica",)
        ),
    }


def document() -> dict[str, Any]:
    described: dict[str, Any] = {}
    operations: dict[str, Any] = {}
    for name, channel in channels().items():
        address = channel.subject.replace(DEFAULT_NAMESPACE, "{namespace}", 1)
        described[name] = {
            "address": address,
            "description": channel.description,
            "parameters": _references("parameters", re.findall(r"\{(\w+)\}", address)),
            "messages": _references("messages", channel.messages),
        }
        operations[name] = {"action": channel.action, "channel": {"$ref": f"#/channels/{name}"}}
        if channel.replies:
            described[f"{name}_reply"] = {
                "address": None,
                "description": "The request's reply subject.",
                "messages": _references("messages", channel.replies),
            }
            operations[name]["reply"] = {"channel": {"$ref": f"#/channels/{name}_reply"}}
    messages: dict[str, Any] = {name: {"payload": {"$ref": f"./messages/{name}.json"}} for name in MESSAGES}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Threadline", "version": version("threadline"), "description": _DESCRIPTION},
        "defaultContentType": "application/json",
        "channels": described,
        "operations": operations,
        "components": {"parameters": _PARAMETERS, "messages": {**messages, "empty": {"summary": "Has no body."}}},
    }


def _references(kind: str, names: list[str] | tuple[str, ...]) -> dict[str, Any]:
    return {name: {"$ref": f"#/components/{kind}/{name}"} for name in names}
