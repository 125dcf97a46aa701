"""The parts of JetStream's JSON API that the bus uses."""

import itertools
import re
from typing import Any

from msgspec import Struct

from threadline.bus.base import MAX_MESSAGE_BYTES, Stream

NANOSECONDS = 1_000_000_000
EXPECT_HEADER = "Nats-Expected-Last-Subject-Sequence"
SCHEDULE_HEADER = "Nats-Schedule"
TARGET_HEADER = "Nats-Schedule-Target"

RESERVE_BYTES = 2 * MAX_MESSAGE_BYTES
"""More than any one message, so that a stream counts as full before it refuses one."""

CONTACT_SECONDS = 3.5
"""Less than the 4 s of silence after which a follower may stand for election."""


class ApiError(Struct):
    err_code: int = 0
    description: str = ""


class ApiMessage(Struct):
    subject: str
    seq: int
    data: str = ""
    time: str = ""


class Limits(Struct):
    max_bytes: int = -1
    max_msgs: int = -1


class Contents(Struct):
    bytes: int = 0
    messages: int = 0


class Peer(Struct):
    active: int = 0
    """Nanoseconds since the leader heard from it, or 0 if it never has."""


class Group(Struct):
    leader: str = ""
    replicas: list[Peer] = []


class Reply(Struct):
    error: ApiError | None = None
    seq: int = 0
    message: ApiMessage | None = None
    config: dict[str, Any] = {}
    state: Contents | None = None
    cluster: Group | None = None


def has_majority(group: Group) -> bool:
    heard = 1 + sum(0 < peer.active < CONTACT_SECONDS * NANOSECONDS for peer in group.replicas)
    return 2 * heard > 1 + len(group.replicas)


def is_near_limit(limits: Limits, contents: Contents) -> bool:
    reserve = min(RESERVE_BYTES, limits.max_bytes // 4)  # The whole reserve would leave a tiny stream no use.
    return 0 < limits.max_bytes <= contents.bytes + reserve or 0 < limits.max_msgs <= contents.messages


def stream_config(stream: Stream) -> dict[str, Any]:
    config: dict[str, Any] = {
        "name": stream.name,
        "subjects": [stream.subjects],
        "storage": "file",
        "retention": "workqueue" if stream.keep == "unacknowledged" else "limits",
        "discard": "new",
        "allow_direct": True,
        "num_replicas": stream.replicas,
    }
    if stream.keep in ("first", "latest"):
        config |= {"max_msgs_per_subject": 1, "discard_new_per_subject": stream.keep == "first"}
    if stream.first_sequence > 1:
        config["first_seq"] = stream.first_sequence
    if stream.max_age:
        config["max_age"] = int(stream.max_age * NANOSECONDS)
    if stream.echo:
        config["republish"] = {**_transform(*stream.echo), "headers_only": not stream.echo_data}
    if stream.schedules:
        # The server allows schedules only with this policy. With no limit set, it discards nothing.
        config |= {"allow_msg_schedules": True, "allow_rollup_hdrs": True, "discard": "old"}
    if stream.source:
        name, renaming = stream.source
        config["sources"] = [{"name": name, "subject_transforms": [_transform(*renaming)]}]
    return config


def _transform(pattern: str, renamed: str) -> dict[str, str]:
    position = itertools.count(1)
    return {"src": pattern, "dest": re.sub(r"\*", lambda _: f"{{{{wildcard({next(position)})}}}}", renamed)}


def consumer_config(name: str, pattern: str, lease: float) -> dict[str, Any]:
    return {
        "durable_name": name,
        "filter_subject": pattern,
        "ack_policy": "explicit",
        "ack_wait": int(lease * NANOSECONDS),
        "max_ack_pending": -1,
        "max_deliver": -1,
    }
