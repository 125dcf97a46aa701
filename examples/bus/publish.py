"""Ask an agent with nothing but a NATS client. docs/protocol.md describes the messages.

python publish.py NATS_URL AGENT TEXT
"""

import asyncio
import json
import os
import sys
import uuid

import nats

NAMESPACE = os.environ.get("THREADLINE_NAMESPACE", "threadline")


async def ask(url: str, agent: str, text: str) -> str:
    thread = uuid.uuid4().hex
    async with await nats.connect(url) as connection:
        feed = await connection.subscribe(f"{NAMESPACE}.feed.default.{thread}.commit")
        command = {"type": "start", "id": "first", "input": text}
        subject = f"{NAMESPACE}.inbox.default.{agent}.{thread}.command"
        await connection.jetstream().publish(subject, json.dumps(command).encode())  # Stored once this returns.

        while True:
            commit = json.loads((await feed.next_msg(timeout=300)).data)
            for event in commit.get("events", []):
                print(event["type"], file=sys.stderr)
                if event["type"] == "run.completed":
                    return event["output"]
                if event.get("effect", {}).get("kind") == "ask":
                    sys.exit(f"It waits for a person. See: threadline answer {thread} {event['effect']['id']} --help")
                if event["type"] in ("run.failed", "command.rejected"):
                    sys.exit(event["error"]["message"])


if __name__ == "__main__":
    print(asyncio.run(ask(*sys.argv[1:])))
