"""A stand-in for a model: a Chat Completions server that asks for the refund, then reads out its result."""

import json
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@contextmanager
def scripted_model() -> Iterator[str]:
    """Yields its base URL, on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _reply_to(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return {"delta": {"content": f"All done. {message['content']}"}, "finish_reason": "stop"}
    order, amount = re.findall(r"\d+(?:\.\d+)?", message["content"])
    function = {"name": "refund", "arguments": json.dumps({"order": order, "amount": float(amount)})}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        chunk = {"choices": [{"index": 0, **_reply_to(request["messages"][-1])}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests off the demo's screen."""


if __name__ == "__main__":  # In a container, with a host and a port.
    with ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), _Handler) as server:
        print("ready", flush=True)
        server.serve_forever()
