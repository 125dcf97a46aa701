"""A toolbox that is deployed by itself, with nothing but a NATS client. docs/protocol.md gives the rules it keeps.

python guestbook.py NATS_URL FILE
Agent("host", toolboxes=["guestbook"])
"""

import asyncio
import hashlib
import json
import os
import re
import signal
import sys
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.errors import APIError

Json = dict[str, Any]
T = TypeVar("T")

NAMESPACE = os.environ.get("THREADLINE_NAMESPACE", "threadline")
TOOLBOX = "guestbook"
MAX_HELD = 1000
MAX_NAME_CHARACTERS = 100
MAX_NAMES_READ = 100
CONFIRM_SECONDS = 2
DRAIN_SECONDS = 10
MAX_TRIES = 60
WRONG_SEQUENCE = (10071, 10164)
WORKING = {"type": "working"}

TOOLS: list[Json] = [
    {
        "name": "sign_guestbook",
        "description": "Add a name to the guestbook.",
        "parameters": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    },
    {
        "name": "read_guestbook",
        "description": "Read the latest names in the guestbook.",
        "parameters": {"type": "object", "properties": {}},
        "idempotent": True,
    },
]


def perform(book: Path, request: Json) -> Json:
    """The `result` or the `error` of a report."""
    match request:
        case {"kind": "list_tools"}:
            return {"result": {"kind": "list_tools", "tools": TOOLS}}
        case {"kind": "tool", "tool": "read_guestbook"}:
            with book.open(encoding="utf-8") as file:
                return said("".join(deque(file, MAX_NAMES_READ)) or "Nobody has signed.")
        case {"kind": "tool", "tool": "sign_guestbook", "arguments": arguments}:
            name = arguments.get("name")
            if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME_CHARACTERS):
                return failed("invalid_arguments", f"Give `name` as one line of 1 to {MAX_NAME_CHARACTERS} characters.")
            with book.open("a", encoding="utf-8") as file:
                file.write(f"{name}\n")
            return said(f"{name} has signed.")
    return failed("unknown_tool", f"{TOOLBOX} has only the tools {' and '.join(tool['name'] for tool in TOOLS)}.")


def said(text: str) -> Json:
    return {"result": {"kind": "tool", "parts": [{"type": "text", "text": text}]}}


def failed(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


class Attempt:
    """One attempt at one step: done at most once, and held until its report is safe."""

    def __init__(self, bus: Client, call: Json, owner: str) -> None:
        self.bus, self.call, self.owner = bus, call, owner
        key = hashlib.sha256(encode([call[name] for name in ("tenant", "thread", "run", "step")])).hexdigest()[:32]
        self.id = f"{key}-{call['attempt']}"
        self.report: Json | None = None
        self.confirmed = asyncio.Event()
        self.is_abandoned = False

    async def hold(self, book: Path) -> None:
        # The subscription comes before the ticket and ends after the deposit. That order is what lets an owner who
        # finds no holder, and then nothing in the inbox, conclude that the outcome is lost.
        subscription = await self.bus.subscribe(f"{NAMESPACE}.holder.{self.id}", cb=self.on_signal)
        try:
            request = self.call["request"]
            needs_ticket = request["kind"] == "tool" and not request.get("idempotent")
            if (needs_ticket and not await self.take_ticket()) or self.is_abandoned:
                return
            try:
                outcome = await asyncio.to_thread(perform, book, request)
            except (OSError, UnicodeError) as error:  # A write that fails may have been made in part.
                outcome = failed("unknown_outcome" if needs_ticket else "tool_error", f"The book failed: {error}")
            await self.deliver(outcome)
        finally:
            await subscription.unsubscribe()

    async def take_ticket(self) -> bool:
        stream, subject, mine = self.bus.jetstream(), f"{NAMESPACE}.ticket.{self.id}", uuid.uuid4().hex.encode()

        async def take() -> bool:
            try:
                await stream.publish(subject, mine, headers={"Nats-Expected-Last-Subject-Sequence": "0"})
            except APIError as error:
                if error.err_code not in WRONG_SEQUENCE:
                    raise
                # It is still ours if an earlier try was stored, and only its acknowledgement was lost.
                return (await stream.get_last_msg(f"{NAMESPACE}_TICKETS", subject)).data == mine
            return True

        return await persist(take)

    async def deliver(self, outcome: Json) -> None:
        self.report = {"type": "report", **{name: self.call[name] for name in ("run", "step", "attempt")}, **outcome}
        await self.answer(self.owner)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.confirmed.wait(), CONFIRM_SECONDS)
        if not self.confirmed.is_set():
            owner = self.call.get("owner", self.call["agent"])
            route = ".".join(map(token, (self.call["tenant"], owner, self.call["thread"])))
            subject, data = f"{NAMESPACE}.inbox.{route}.internal", encode(self.report)
            await persist(lambda: self.bus.jetstream().publish(subject, data))

    async def on_signal(self, message: Msg) -> None:
        match json.loads(message.data)["type"]:
            case "probe":
                await self.answer(message.reply)
            case "confirm":
                self.confirmed.set()
            case "abandon":
                self.is_abandoned = True

    async def answer(self, owner: str) -> None:
        """Whoever asked last owns the thread now."""
        self.owner = owner or self.owner
        if self.owner:
            await self.bus.publish(self.owner, encode(self.report or WORKING))


async def serve(bus: Client, book: Path, stop: asyncio.Event) -> None:
    held: dict[str, tuple[Attempt, asyncio.Task[None]]] = {}

    async def accept(message: Msg) -> None:
        if not (data := await contents(bus, message)):
            await bus.publish(message.reply, encode(WORKING))
            return
        attempt = Attempt(bus, json.loads(data), message.reply)
        if attempt.id in held:
            await held[attempt.id][0].answer(message.reply)
        elif attempt.call["expires"] >= time.time() and len(held) < MAX_HELD:
            held[attempt.id] = attempt, (task := asyncio.create_task(attempt.hold(book)))
            task.add_done_callback(lambda _: held.pop(attempt.id))

    async def answer_ping(message: Msg) -> None:
        await message.respond(b'{"type": "working"}')

    calls = await bus.subscribe(f"{NAMESPACE}.call.tools.{TOOLBOX}", queue="executors", cb=accept)
    await bus.subscribe(f"{NAMESPACE}.ping.toolbox.{TOOLBOX}", cb=answer_ping)
    registry = f"{NAMESPACE}.registry.toolbox.{TOOLBOX}"
    tools = [{name: value for name, value in tool.items() if name != "parameters"} for tool in TOOLS]
    await persist(lambda: bus.jetstream().publish(registry, encode({"name": TOOLBOX, "tools": tools})))
    await stop.wait()
    await calls.drain()  # type: ignore[no-untyped-call]
    if held:
        await asyncio.wait([task for _, task in held.values()], timeout=DRAIN_SECONDS)
    await bus.jetstream().publish(registry, b"")  # This is the only replica. One of several would leave the name.


async def contents(bus: Client, message: Msg) -> bytes:
    """A large call comes as an empty message whose header says where to collect it."""
    if not (parcel := (message.headers or {}).get("Threadline-Parcel")):
        return message.data
    subject, size = parcel.split()
    data = b""
    while len(data) < int(size):
        if not (piece := (await bus.request(subject, b"%d" % len(data), timeout=10)).data):
            raise EOFError("A parcel ended early. Its owner will send the call again.")
        data += piece
    return data


async def persist(write: Callable[[], Awaitable[T]]) -> T:
    """Outlasts a restart of NATS. Giving up is safe, since the owner then takes the attempt for lost."""
    for _ in range(MAX_TRIES - 1):
        with suppress(nats.errors.Error, TimeoutError):
            return await write()
        await asyncio.sleep(1)
    return await write()


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def token(name: str) -> str:
    return re.sub(r"[^!-~]|[.*>%]", lambda found: quote(found[0], safe="").replace(".", "%2E"), name)


async def main(url: str, file: str) -> None:
    book, stop = Path(file), asyncio.Event()
    book.touch()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with await nats.connect(url, inbox_prefix="_INBOX.tools") as bus:
        await serve(bus, book, stop)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python guestbook.py NATS_URL FILE")
    asyncio.run(main(*sys.argv[1:]))
