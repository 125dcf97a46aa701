"""A model call for the hand-written loops, as cheap as we can make it: kept alive, not streamed, and with no SDK."""

import http.client
import threading
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from benchmarks.task import INSTRUCTION, look_up

Message = dict[str, Any]

HEADERS = {"Content-Type": "application/json"}
PARAMETERS = {
    "type": "object",
    "properties": {"key": {"type": "string"}, "size": {"type": "integer"}},
    "required": ["key", "size"],
}
TOOLS = [
    {"type": "function", "function": {"name": "lookup", "description": "Look up a key.", "parameters": PARAMETERS}}
]


def opening(prompt: str) -> list[Message]:
    return [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": prompt}]


def use_tool(call: dict[str, Any]) -> Message:
    result = look_up(**orjson.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


def _request(messages: list[Message]) -> bytes:
    return orjson.dumps({"model": "instant", "messages": messages, "tools": TOOLS})


def _reply(body: bytes) -> Message:
    return orjson.loads(body)["choices"][0]["message"]


async def ask(session: aiohttp.ClientSession, url: str, messages: list[Message]) -> Message:
    async with session.post(f"{url}/chat/completions", data=_request(messages), headers=HEADERS) as response:
        return _reply(await response.read())


class BlockingModel:
    """Lends out connections, since a peer may run each step on a new thread."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._idle: list[http.client.HTTPConnection] = []
        self._lock = threading.Lock()

    def ask(self, messages: list[Message]) -> Message:
        with self._lock:
            connection = self._idle.pop() if self._idle else http.client.HTTPConnection(self._url.netloc)
        connection.request("POST", f"{self._url.path}/chat/completions", _request(messages), HEADERS)
        reply = _reply(connection.getresponse().read())
        self._idle.append(connection)
        return reply
