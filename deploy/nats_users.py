"""Prints nats-users.conf: who may do what on the bus. docs/security.md explains it.

NATS checks the subject that a user publishes to, but not the reply subject, and the server answers a JetStream request
wherever that says. So in one account, whoever may read a stream can have its bytes written to any other. The gateway,
bus clients and operators therefore have accounts of their own, with no streams, and import what they may use. Their
replies arrive in their own account.
"""

import argparse
import json
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from threadline.memory.options import SCOPE_KINDS, Memory
from threadline.store.books import JOURNAL
from threadline.store.registry import CLOCK
from threadline.store.subjects import DEFAULT_NAMESPACE, Subjects, token

RUNTIME = "RUNTIME"
"""The account that has the streams."""

REPLIES_ABROAD = "_R_.>"
"""The server's stand-ins for reply subjects in other accounts."""

RESPONSE_TIME = "30s"
"""How long the server keeps such a stand-in."""

HEADER = "# Written by deploy/nats_users.py. Change that, and run `make schemas`."


@dataclass
class User:
    publish: list[str]
    subscribe: list[str]
    account: str = RUNTIME
    never_publish: list[str] = field(default_factory=list)
    never_subscribe: list[str] = field(default_factory=list)


def users(namespace: str = DEFAULT_NAMESPACE, *, retention: bool = True) -> dict[str, User]:
    names = Subjects(namespace)
    every_stream = " ".join(stream.name.removeprefix(f"{namespace}_") for stream in names.streams)

    def on(subjects: str) -> list[str]:
        return [f"{namespace}.{each}" for each in subjects.split()]

    def api(operation: str, streams: str) -> list[str]:
        return [f"$JS.API.{operation}.{namespace}_{each}" for each in streams.split()]

    def read(streams: str) -> list[str]:
        return api("STREAM.MSG.GET", streams) + api("DIRECT.GET", streams)

    def service(name: str, publish: list[str], subscribe: list[str], **more: Any) -> User:
        return User(
            [*api("STREAM.INFO", every_stream), names.ping(name), f"_INBOX.{name}.>", REPLIES_ABROAD, *publish],
            [*on("ping erased call.logs"), names.ping(name), f"_INBOX.{name}.>", *subscribe],
            **more,
        )

    memories = [Memory(kind).toolbox for kind in SCOPE_KINDS]
    memory_toolboxes = [*map(names.tool_calls, memories), *map(names.ping_toolbox, memories)]
    memory_listings = [names.registry("toolbox", each) for each in memories]
    books = [names.journals(kind, JOURNAL) for kind in ("agents", "schedules", "subscriptions")]
    keys = [names.journals("keys", JOURNAL)]
    feeds = on("feed.>")
    reporting = [*on("inbox.*.*.*.internal blob.*.*.*.*"), "_INBOX.agent.>"]
    remembering = [names.memory_calls, "_INBOX.memory.parcel.*"]
    pinging = on("ping ping.>")
    running = [
        *on("inbox.*.*.*.command blob.*.*.*.*"),
        *read("LOG INBOX BLOBS SNAPSHOTS REGISTRY"),
        *api("STREAM.INFO", "LOG"),
        *remembering,
        *pinging,
    ]
    erasing = [
        *on("log.*.* inbox.*.*.*.internal inbox.%%.%%.*.padding erased"),
        *read("LOG INBOX TIMERS BLOBS SNAPSHOTS REGISTRY"),
        *api("STREAM.MSG.DELETE", "LOG INBOX TIMERS BLOBS SNAPSHOTS REGISTRY"),
        *api("STREAM.PURGE", "SNAPSHOTS"),
    ]
    return {
        "agent": service(
            "agent",
            [
                *running,
                *on("log.*.* inbox.*.*.*.internal feed.*.*.outcome snapshot.*.*.* timer.set.*.*.* timer.fired.*.*.*"),
                *on("ticket.* holder.* call.llm call.tools.* call.agents limit.* registry.agent.* registry.tick.*"),
                *read("TIMERS TICKETS LIMITS"),
                *api("STREAM.CREATE", every_stream),
                *api("STREAM.UPDATE", every_stream),  # To raise the number of replicas.
                *api("STREAM.MSG.DELETE", "INBOX"),
                f"$JS.API.CONSUMER.CREATE.{names.INBOX}.>",
                f"$JS.API.CONSUMER.MSG.NEXT.{names.INBOX}.*",
                f"$JS.ACK.{names.INBOX}.>",
                f"$JS.ACK.*.*.{names.INBOX}.>",
                *(f"_INBOX.{executor}.>" for executor in ("llm", "tools", "memory")),  # They fetch large calls.
            ],
            [*feeds, *on("arrived.> call.agents call.checkpoints ping.agent.*")],
            never_publish=keys,
        ),
        "llm": service(
            "llm",
            [
                *reporting,
                *on("feed.*.*.delta limit.* registry.provider.*"),
                *read("REGISTRY LIMITS"),
                "_INBOX.memory.>",
            ],
            on("call.llm call.embed holder.* limit.*.changed"),
        ),
        "tools": service(
            "tools",
            [
                *reporting,
                *remembering,
                *on("feed.*.*.delta ticket.* holder.* call.kept.* registry.toolbox.*"),
                *read("REGISTRY TICKETS"),
            ],
            on("call.tools.* ping.toolbox.* call.kept.* holder.*"),
            never_publish=memory_listings,
            never_subscribe=memory_toolboxes,
        ),
        "memory": service(
            "memory",
            [
                *reporting,
                *memory_listings,
                *on("log.*.* call.embed"),
                *read("LOG BLOBS REGISTRY"),
                *api("STREAM.MSG.DELETE", "LOG"),
                "_INBOX.tools.>",
                "_INBOX.llm.>",
            ],
            [*memory_toolboxes, *on("call.memory holder.*")],
            never_publish=books + keys,
        ),
        "projector": service(
            "projector", [*read("LOG BLOBS"), *(erasing if retention else [])], [], never_publish=keys
        ),
        "gateway": service(
            "gateway",
            [*running, *books, *on("call.agents call.checkpoints call.logs registry.agent.* registry.trial")],
            feeds,
            account="GATEWAY",
        ),
        # A schedule's clock writes that schedule to its journal.
        "client": User(running, [*feeds, "_INBOX.>"], "CLIENTS", on(f"inbox.*.{token(CLOCK)}.*.*")),
        "operator": User(
            [
                *running,
                *erasing,
                *on("timer.set.*.*.* timer.fired.*.*.* call.agents call.logs registry.agent.*"),
                *(each for verb in ("INFO", "CREATE", "UPDATE") for each in api(f"STREAM.{verb}", every_stream)),
            ],
            [*feeds, names.erasures, "_INBOX.>"],
            "OPERATORS",
        ),
    }


def accounts(namespace: str, everyone: dict[str, User]) -> dict[str, dict[str, Any]]:
    def offer(subject: str, replies: str) -> dict[str, str]:
        return {"service": subject, "response_type": replies, "response_threshold": RESPONSE_TIME}

    def own(subject: str) -> str:
        return f"{namespace}.{subject}"

    of_every_replica = [own("ping"), own("call.logs")]
    of_the_gateway = [*of_every_replica, its_ping := own("ping.gateway")]
    asked_once = ["log.>", "inbox.>", "blob.>", "timer.>", "registry.>", "erased"]
    asked_once += ["call.memory", "call.agents", "call.checkpoints"]
    found: dict[str, dict[str, Any]] = {user.account: {"users": []} for user in everyone.values()}
    found[RUNTIME]["jetstream"] = "enabled"
    found[RUNTIME]["exports"] = [
        *(offer(each, "singleton") for each in [*map(own, asked_once), "$JS.API.STREAM.>", "_INBOX.*.parcel.*"]),
        *(offer(each, "stream") for each in [*of_every_replica, own("ping.>"), "$JS.API.DIRECT.>"]),
        {"stream": own("feed.>")},
        {"stream": own("erased")},
    ]
    found["GATEWAY"]["exports"] = [offer(each, "stream") for each in of_the_gateway]
    for name, user in everyone.items():
        account, publish = found[user.account], list(dict.fromkeys(user.publish))
        if user.account != RUNTIME:
            # What is asked of every replica goes by way of the gateway's account, which passes it on.
            relayed = [] if name == "gateway" else [each for each in of_the_gateway if each in (*publish, its_ping)]
            wanted = [each for each in publish if each not in (REPLIES_ABROAD, f"_INBOX.{name}.>", its_ping, *relayed)]
            # Each account's own JetStream would answer too, that it is not enabled, so these leave by another name.
            renamed = account["mappings"] = {
                each: f"_{each[1:]}" for each in wanted if each.startswith("$JS.API.STREAM.")
            }
            account["imports"] = [
                {"service": {"account": RUNTIME, "subject": each}} | ({"to": renamed[each]} if each in renamed else {})
                for each in wanted
            ]
            heard = [each for each in (own("feed.>"), own("erased")) if each in user.subscribe]
            account["imports"] += [{"stream": {"account": RUNTIME, "subject": each}} for each in heard]
            account["imports"] += [{"service": {"account": "GATEWAY", "subject": each}} for each in relayed]
            publish = [renamed.get(each, each) for each in publish]  # Permissions apply to the new name.
        permissions = {
            "publish": {"allow": publish, "deny": user.never_publish},
            "subscribe": {"allow": user.subscribe, "deny": user.never_subscribe},
        }
        password = Variable(f"$NATS_{name.upper()}_PASSWORD")
        account["users"].append({"user": name, "password": password, "permissions": permissions})
    return found


def merged(one: Any, other: Any) -> Any:
    """Two namespaces' accounts as one, in which each user may do in both what it may do in either."""
    if isinstance(one, dict):
        return {key: merged(value, other[key]) if key in other else value for key, value in one.items()} | {
            key: value for key, value in other.items() if key not in one
        }
    if not isinstance(one, list):
        return one
    if one and isinstance(one[0], dict) and "user" in one[0]:
        return [merged(*same_user) for same_user in zip(one, other, strict=True)]
    return [*one, *(each for each in other if each not in one)]


class Variable(str):
    """Read from the server's environment, and so written without quotes."""


def written(value: Any, indent: str = "") -> str:
    """On one line if that fits."""
    if not isinstance(value, dict | list):
        return value if isinstance(value, Variable) else json.dumps(value)
    inner = f"{indent}  "
    if isinstance(value, list):
        brackets, items = "[]", [written(each, inner) for each in value]
    else:
        brackets = "{}"
        items = [f"{k if k.isidentifier() else json.dumps(k)}: {written(v, inner)}" for k, v in value.items() if v]
    if len(line := ", ".join(items)) <= 130 and "\n" not in line:
        return f"{brackets[0]}{line}{brackets[1]}"
    return "\n".join([brackets[0], *(inner + each for each in items), indent + brackets[1]])


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the NATS users of Threadline.")
    parser.add_argument("--namespace", action="append", help="repeat it for namespaces that share a NATS")
    parser.add_argument("--no-retention", action="store_true", help="let the projector only read")
    arguments = parser.parse_args()
    namespaces = arguments.namespace or [DEFAULT_NAMESPACE]
    of_each = (accounts(name, users(name, retention=not arguments.no_retention)) for name in namespaces)
    print(f"{HEADER}\naccounts {written(reduce(merged, of_each))}")


if __name__ == "__main__":
    main()
