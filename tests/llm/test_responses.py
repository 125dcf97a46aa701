"""OpenAI Responses alone, with no server."""

import pytest

from tests.llm.wires import HI, answered, encoded, read, stream
from tests.support.replies import named
from threadline.core.messages import Media, Usage
from threadline_llm.errors import ProviderError

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "DONE"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": "{}"}
SAID = {
    "type": "message",
    "role": "assistant",
    "id": "msg_1",
    "status": "completed",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Looking.", "annotations": []}],
}


def reply_with(*items, end="completed", before=(), **response):
    done = [named("response.output_item.done", item=item) for item in items]
    return read(stream(*before, *done, named(f"response.{end}", response=response)), provider="responses")[0]


def test_items_return_as_their_own_last_event_gave_them():
    message = reply_with(REASONING, SAID, output=[{**REASONING, "encrypted_content": "LATER"}, SAID, CALL]).message

    sent = encoded(HI, message, answered(message), provider="responses")

    assert sent["input"][1:] == [
        REASONING,
        SAID,
        CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "ok"},
    ]
    assert (sent["store"], sent["include"]) == (False, ["reasoning.encrypted_content"])


def test_a_reply_that_was_cut_off_keeps_its_text_and_its_reasoning_is_not_returned_alone():
    delta = named("response.output_text.delta", delta="Half")
    reply = reply_with(REASONING, end="incomplete", before=[delta], incomplete_details={"reason": "max_output_tokens"})

    assert reply.finish == "length"
    assert encoded(HI, reply.message, HI, provider="responses")["input"][1:-1] == [
        {"role": "assistant", "content": "Half"}
    ]


def test_a_refusal_is_the_replys_text():
    reply = reply_with({**SAID, "content": [{"type": "refusal", "refusal": "No."}]})

    assert (reply.finish, reply.message.text) == ("refusal", "No.")


def test_cached_tokens_are_counted():
    usage = {
        "input_tokens": 90,
        "output_tokens": 4,
        "input_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 9},
    }

    assert reply_with(SAID, usage=usage).usage == Usage(90, 4, None, 50, 9)


@pytest.mark.parametrize(
    ("last", "code", "retryable"),
    [
        (named("response.failed", response={"error": {"code": "server_error"}}), "provider_unavailable", True),
        (named("response.failed", response={"error": {"code": "invalid_image"}}), "provider_rejected", False),
        (named("error", code="rate_limit_exceeded", message="Slow"), "rate_limited", True),
        ({"type": "error", "code": "context_length_exceeded", "message": "Long"}, "context_overflow", False),
        (named("response.in_progress"), "provider_unavailable", True),
    ],
)
def test_a_stream_that_fails_or_ends_early_gives_no_reply(last, code, retryable):
    with pytest.raises(ProviderError) as caught:
        read(stream(named("response.output_item.done", item=CALL), last), provider="responses")

    assert (caught.value.code, caught.value.retryable) == (code, retryable)


def test_neutral_parameters_are_translated_and_others_pass_through():
    params = {"max_tokens": 99, "reasoning": "high", "temperature": 0, "service_tier": "flex"}

    sent = encoded(HI, provider="responses", model="gpt-5.5", params=params)

    assert (sent["max_output_tokens"], sent["reasoning"], sent["service_tier"]) == (99, {"effort": "high"}, "flex")
    assert not {"max_tokens", "temperature"} & sent.keys()
    assert not {"include", "reasoning"} & encoded(HI, provider="responses", model="gpt-4.1", params=params).keys()


def test_images_and_documents_stay_inside_their_result():
    message = reply_with(CALL).message
    result = answered(message, Media("image/png", b"png"), Media("application/pdf", b"pdf", name="a.pdf"))

    assert encoded(HI, message, result, provider="responses")["input"][-1]["output"] == [
        {"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"},
        {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,cGRm"},
    ]
