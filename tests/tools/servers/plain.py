"""An MCP server of the 2025-11-25 revision with no SDK: it starts at once, and can misbehave in any way.

It lists two tools to a page, and notes each start and each call in the file `journal` of its working folder.
"""

import json
import os
import sys
import time
from pathlib import Path

ANYTHING = {"type": "object"}
ORDER = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOOLS = {
    "orders.get": ORDER,
    "orders_get": ORDER,
    "crash": ANYTHING,
    "hang": ANYTHING,
    "ignore": ANYTHING,
    "reply": ANYTHING,
    "remote": {"type": "object", "properties": {"id": {"$ref": os.environ.get("SCHEMA_URL", "#")}}},
}


def note(line):
    with Path("journal").open("a") as journal:
        print(line, file=journal)


def call(name, arguments):
    note(name)
    match name:
        case "crash":
            sys.exit("the disk is on fire")
        case "hang":
            time.sleep(600)
        case "ignore":
            return None
        case "reply":
            return arguments
    return {"result": {"content": [{"type": "text", "text": f"{name} {arguments['id']}"}]}}


def answer(method, params):
    match method:
        case "initialize":
            about = {"name": "plain", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            start = 0 if "--endless" in sys.argv else int(params.get("cursor", 0))
            tools = [
                {"name": name, "inputSchema": schema, "annotations": {"idempotentHint": True}}
                for name, schema in TOOLS.items()
            ]
            more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
            return {"result": {"tools": tools[start : start + 2], **more}}
        case "tools/call":
            return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "Method not found"}}


note(f"started {os.getpid()}")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and (reply := answer(request["method"], request.get("params", {}))):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
