"""Real providers' responses, against what their own SDKs make of them. The files are kept outside the project."""

import json
import os
from pathlib import Path

import pytest
from pydantic_core import from_json

from tests.llm.wires import HI, encoded, read, reasoning_of
from threadline_llm import errors
from threadline_llm.errors import ProviderError

RECORDINGS = Path(os.environ.get("RECORDINGS") or Path(__file__).parents[3] / "shared" / "recordings")
PROVIDERS = {"openai-chat": "generic", "openai-responses": "responses", "anthropic": "anthropic"}
FINISHES = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


@pytest.mark.parametrize("file", sorted(RECORDINGS.glob("*/*.json")), ids=lambda f: f"{f.parent.name}/{f.stem}")
def test_a_recorded_response_parses_as_expected_however_it_is_split(file):
    recording, provider = json.loads(file.read_text()), PROVIDERS[file.parent.name]
    body, expected = recording["body"].encode(), recording["expected"]
    if recording["status"] != 200:
        assert errors.from_response(recording["status"], body).said.startswith(expected["error"])
        return
    if provider == "responses" and "signatures" in expected and b"response.output_item.done" in body:
        expected["signatures"] = reasoning_to_return(recording["body"])
    for size in (1, 2, 7, 64, 1000, len(body)):
        if "error" in expected:
            with pytest.raises(ProviderError) as caught:
                read(body, size, provider)
            assert caught.value.said == expected["error"]
        else:
            check(*read(body, size, provider), expected, provider)


def reasoning_to_return(stream):
    """`expected` has the copy in the stream's last event. OpenAI says to return the one in the item's own."""
    events = [json.loads(line.removeprefix("data:")) for line in stream.splitlines() if line.startswith("data:")]
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    return [item["encrypted_content"] for item in items if item["type"] == "reasoning"]


def check(reply, shown, expected, provider):
    message, usage = reply.message, reply.usage
    assert message.text == expected.get("refusal", expected["text"])
    assert reasoning_of(message) == expected["reasoning"]
    if not message.text.startswith("<think>"):  # A block that is never closed has been shown as reasoning.
        assert shown == {"text": message.text, "reasoning": expected["reasoning"]}
    assert expected["tool_calls"] == [
        {
            "id": call.id,
            "name": call.name,
            "arguments": from_json(call.arguments, allow_partial=reply.finish == "length"),
        }
        for call in message.calls
    ]
    finishes = FINISHES | {"completed": "tool_calls" if expected["tool_calls"] else "stop"}
    assert reply.finish == (
        "refusal" if "refusal" in expected else finishes.get(expected["finish"], expected["finish"])
    )

    cached = expected.get("cache_read_tokens", 0), expected.get("cache_write_tokens", 0)
    assert (usage.cache_read_tokens, usage.cache_write_tokens) == cached
    left_out = sum(cached) if provider == "anthropic" else 0
    assert usage.input_tokens == (expected["input_tokens"] or 0) + left_out
    assert usage.output_tokens == (expected["output_tokens"] or 0)

    next_request = json.dumps(encoded(HI, message, provider=provider))
    assert all(signature in next_request for signature in expected.get("signatures", ()))
