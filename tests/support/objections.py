"""Why a strict provider of Responses or of Anthropic Messages would refuse a request, if it would."""

import json
import re

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def responses_objection(request):
    items, awaited, seen = request["input"], [], set()
    if not items or items[-1].get("role") == "assistant":
        return "There is nothing to answer."
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning" and "id" not in following:
            return f"The reasoning {item['id']} was provided without its required following item."
        if kind == "message" and not item["content"]:
            return f"A message of the {item['role']} is empty."
        if item.get("role") == "user" and awaited:
            break
        if kind == "function_call":
            if not NAME.fullmatch(item["call_id"]) or item["call_id"] in seen or not NAME.fullmatch(item["name"]):
                return f"The call {item['call_id']!r} has a bad name or id."
            json.loads(item["arguments"])
            seen.add(item["call_id"])
            awaited.append(item["call_id"])
        if kind == "function_call_output":
            if item["call_id"] not in awaited:
                return f"The result {item['call_id']!r} answers no call."
            awaited.remove(item["call_id"])
    return f"These calls have no result: {', '.join(awaited)}." if awaited else None


def anthropic_objection(request):
    messages, awaited, seen = request["messages"], [], set()
    if not isinstance(request.get("max_tokens"), int):
        return "max_tokens is required."
    if [message["role"] for message in messages] != ["user", "assistant"] * (len(messages) // 2) + ["user"]:
        return "The roles must alternate, from the user to the user."
    for message in messages:
        blocks = message["content"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        inner = [each for block in results if isinstance(block["content"], list) for each in block["content"]]
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks + inner):
            return "A message or a text block is empty."
        if [block["tool_use_id"] for block in results] != awaited or blocks[: len(results)] != results:
            return "Each call needs its result at the start of the next message."
        if "claude" in request["model"] and any(b["type"] == "thinking" and not b["signature"] for b in blocks):
            return "A thinking block has no signature."
        awaited = []
        for call in (block for block in blocks if block["type"] == "tool_use"):
            if not NAME.fullmatch(call["id"]) or call["id"] in seen or not NAME.fullmatch(call["name"]):
                return f"The call {call['id']!r} has a bad name or id."
            if not isinstance(call["input"], dict):
                return f"The input of call {call['id']} is not an object."
            seen.add(call["id"])
            awaited.append(call["id"])
    return "A request with calls in it must define tools." if seen and not request.get("tools") else None
