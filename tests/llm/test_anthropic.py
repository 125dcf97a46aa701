"""Anthropic Messages alone, with no server."""

import json

import pytest

from tests.llm.wires import HI, TOOL, answered, encoded, read, stream
from tests.support.replies import named
from threadline.config import ProviderConfig
from threadline.core.messages import Media, Message, ToolCall, Usage
from threadline_llm.errors import ProviderError

CALL = {"type": "tool_use", "id": "t1", "name": "f", "input": {"x": 1}}
THINKING = {"type": "thinking", "thinking": "", "signature": "S"}
BOUND = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def request(*messages, model="claude-haiku-4-5", **prompt):
    return encoded(*messages, provider="anthropic", model=model, **prompt)


def reply_with(*content, stop="tool_use", **fields):
    body = json.dumps({"type": "message", "content": content, "stop_reason": stop, **fields})
    return read(body.encode(), provider="anthropic")[0]


def test_every_block_returns_unchanged_and_in_its_place():
    content = [THINKING, CALL, {"type": "redacted_thinking", "data": "R"}, {**CALL, "id": "t2"}]
    message = reply_with(*content).message

    assert request(HI, message, answered(message), tools=(TOOL,))["messages"][1]["content"] == content


def test_input_tokens_include_the_cached_ones():
    usage = {"input_tokens": 3, "output_tokens": 4, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}

    assert reply_with(CALL, usage=usage).usage == Usage(123, 4, None, 100, 20)


@pytest.mark.parametrize(
    ("stop", "finish", "calls"), [("refusal", "refusal", 0), ("model_context_window_exceeded", "length", 1)]
)
def test_a_reply_that_was_stopped_does_not_ask_for_its_calls_to_run(stop, finish, calls):
    reply = reply_with(CALL, stop=stop)

    assert (reply.finish, len(reply.message.calls)) == (finish, calls)


@pytest.mark.parametrize(
    ("last", "code", "retryable"),
    [
        (named("error", error={"type": "overloaded_error", "message": "Busy"}), "provider_unavailable", True),
        (named("error", error={"type": "rate_limit_error", "message": "Slow"}), "rate_limited", True),
        (named("error", error={"type": "billing_error", "message": "Pay"}), "provider_quota", False),
        ({"type": "error", "error": {"type": "invalid_request_error"}}, "provider_rejected", False),
        (named("message_delta", delta={"stop_reason": "schema_enforcement_failed"}), "invalid_reply", True),
        (named("content_block_stop", index=0), "provider_unavailable", True),
    ],
)
def test_a_stream_that_fails_or_ends_early_gives_no_reply(last, code, retryable):
    with pytest.raises(ProviderError) as caught:
        read(stream(named("content_block_start", index=0, content_block=CALL), last), provider="anthropic")

    assert (caught.value.code, caught.value.retryable) == (code, retryable)


@pytest.mark.parametrize(
    ("model", "reasoning", "thinking", "effort", "temperature", "limit"),
    [
        ("claude-haiku-4-5-20251001", None, None, None, 0, 100),
        ("claude-sonnet-4-20250514", "low", {"type": "enabled", "budget_tokens": 2048}, None, None, 2148),
        ("claude-opus-4-7", "high", {"type": "adaptive"}, "high", None, 100),
        ("claude-opus-4-7", "off", {"type": "disabled"}, None, None, 100),
        ("claude-opus-5-5", "off", BOUND, "low", None, 100),
        ("claude-fable-5-1", None, BOUND, None, None, 100),
    ],
)
def test_each_generation_gets_the_parameters_that_it_takes(model, reasoning, thinking, effort, temperature, limit):
    sent = request(HI, model=model, params={"reasoning": reasoning, "temperature": 0, "max_tokens": 100})

    assert (sent.get("thinking"), sent.get("output_config", {}).get("effort")) == (thinking, effort)
    assert (sent.get("temperature"), sent["max_tokens"]) == (temperature, limit)


def test_bound_thinking_is_left_out_where_the_provider_cannot_be_told_to_drop_it():
    message = reply_with(THINKING, CALL).message

    sent = request(HI, message, model="claude-sonnet-5-5", params={"thinking": {"type": "between_tools"}})

    assert sent["messages"][1]["content"] == [CALL]


def test_thinking_on_a_budget_waits_for_the_end_of_a_turn_that_another_provider_began():
    foreign, own = Message("assistant", (ToolCall("a", "f", "{}"),), "openai.m"), reply_with(THINKING, CALL).message

    assert "thinking" not in request(HI, foreign, params={"reasoning": "low"})
    assert "thinking" in request(HI, own, params={"reasoning": "low"})


@pytest.mark.parametrize(("model", "choice"), [("claude-haiku-4-5", "any"), ("claude-sonnet-5-5", "auto")])
def test_a_tool_is_forced_only_on_a_model_that_allows_it(model, choice):
    sent = request(HI, model=model, tools=(TOOL,), params={"tool_choice": "required", "parallel_tool_calls": False})

    assert sent["tool_choice"] == {"type": choice, "disable_parallel_tool_use": True}


def test_images_and_documents_stay_inside_their_result():
    message = reply_with(CALL).message
    result = answered(message, Media("image/png", b"png"), Media("application/pdf", url="https://example.test/a"))

    assert request(HI, message, result)["messages"][2]["content"][0]["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}},
        {"type": "document", "source": {"type": "url", "url": "https://example.test/a"}},
    ]


def test_the_instruction_and_the_conversation_are_cached_unless_that_is_turned_off():
    sent = request(HI, instruction="Help.")

    assert sent["cache_control"] == sent["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in str(request(HI, instruction="Help.", config=ProviderConfig(cache=False)))
