"""Chat Completions alone, with no server."""

import re

import pytest

from tests.llm.wires import HI, TOOL, answered, encoded, read, reasoning_of, stream
from tests.support.provider import DONE, chunk
from threadline.core.messages import Media, Message, Text, ToolCall, ToolResult


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 3, 1000])
def test_any_framing_of_events_is_read(newline, size):
    body = '\ufeffdata:{"choices":\ndata: [{"delta": {"content": "né 🙂\u2028"}}]}\n\n: ping\n\nid: 1\ndata: [DONE]'

    assert read(body.replace("\n", newline).encode(), size)[0].message.text == "né 🙂\u2028"


def test_half_a_character_does_not_lose_the_reply():
    body = stream(chunk(content="a\ud83d"), chunk("stop", content="b")).replace(b'"b"', b'"\xffb"')

    assert read(body)[0].message.text == "a\ufffd\ufffdb"


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([piece("a", '{"x"'), piece(None, ":1}"), piece("b", "{}")], id="no index and no id"),
        pytest.param([piece("a", '{"x":1}', index=0, id="1"), piece("b", "{}", index=0, id="2")], id="one index"),
        pytest.param([piece("a", index=1), piece("b", "{}", index=2), piece("", '{"x":1}', index=1)], id="interleaved"),
        pytest.param([piece("a", '{"x":', id="1"), piece("b", "{}", id="2"), piece("a", "1}", id="1")], id="by id"),
        pytest.param([piece("a", {"x": 1}, index=0), piece("b", {}, index=1)], id="arguments as objects"),
    ],
)
def test_calls_are_put_together_however_a_vendor_numbers_them(pieces):
    reply, _ = read(stream(*pieces, chunk("stop")))

    assert [(call.name, call.arguments) for call in reply.message.calls] == [("a", '{"x":1}'), ("b", "{}")]
    assert reply.finish == "tool_calls"


def test_two_calls_of_one_tool_with_no_index_or_id_stay_apart():
    reply, _ = read(stream(piece("a", '{"x":1}'), piece("a", '{"x":2}'), DONE))

    assert [call.arguments for call in reply.message.calls] == ['{"x":1}', '{"x":2}']


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [("\n<think>1 < 2</think>\n\nYes", "1 < 2", "Yes"), ("<b>Use <think></think>", "", "<b>Use <think></think>")],
)
def test_only_a_leading_think_block_is_reasoning(written, reasoning, text):
    for split in (list(written), [written]):
        reply, shown = read(stream(*(chunk(content=part) for part in split), DONE))

        assert (reasoning_of(reply.message), reply.message.text) == (reasoning, text)
        assert shown == {"reasoning": reasoning, "text": text}


@pytest.mark.parametrize("index", [None, 0])
def test_what_a_provider_needs_back_returns_to_it_and_to_no_other(index):
    signature = {"google": {"thought_signature": "SIGNED"}}
    events = [chunk(reasoning_content="PONDER"), piece("a", "{", id="c1"), piece(None, "}")]
    body = stream(*events, chunk(tool_calls=[{"index": index, "extra_content": signature}]), chunk("stop"))
    message = read(body, provider="google")[0].message

    own = encoded(HI, message, answered(message), provider="google")["messages"][1]
    assert (own["reasoning_content"], own["tool_calls"][0]["extra_content"]) == ("PONDER", signature)
    assert not re.search("SIGNED|PONDER", str(encoded(HI, message, answered(message), provider="openai")))


def test_streamed_blocks_of_reasoning_return_whole():
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "X"}
    details = [{**block, "text": "a", "signature": ""}, {**block, "text": "b"}, {**block, "signature": "S"}, sealed]
    reply, _ = read(stream(*(chunk(reasoning_details=[each]) for each in details), chunk("stop", content="Ok")))

    sent = encoded(HI, reply.message)["messages"][1]
    assert sent["reasoning_details"] == [{**block, "text": "ab", "signature": "S"}, sealed]


def test_user_messages_around_an_empty_reply_are_joined():
    request = encoded(HI, Message("assistant", ()), Message("user", (Text("Hello?"),)))

    assert request["messages"] == [{"role": "user", "content": "Hi\n\nHello?"}]


def test_results_keep_their_text_and_their_calls_even_under_one_id():
    asked = Message("assistant", (ToolCall("a", "f", "{}"), ToolCall("a", "f", "{}")))
    told = Message("tool", (ToolResult("a", "f", (Text(" one\n"),)), ToolResult("a", "f", (Text("No."),), True)))

    _, assistant, *sent = encoded(HI, asked, told)["messages"]

    assert [message["tool_call_id"] for message in sent] == [call["id"] for call in assistant["tool_calls"]]
    assert [message["content"] for message in sent] == [" one\n", "Error: No."]


def test_an_image_in_a_result_follows_as_a_user_message_unless_the_provider_takes_none():
    asked = Message("assistant", (ToolCall("a", "f", "{}"),))
    history = HI, asked, answered(asked, Media("image/png", b"png"))

    last = encoded(*history)["messages"][-1]
    assert (last["role"], last["content"][-1]["image_url"]["url"]) == ("user", "data:image/png;base64,cG5n")
    assert "cannot be shown" in encoded(*history, provider="deepseek")["messages"][-1]["content"]


def test_another_providers_calls_get_what_deepseek_and_gemini_insist_on():
    asked = Message("assistant", (ToolCall("a", "f", "{}"),), "openai.m")

    assert encoded(HI, asked, provider="deepseek")["messages"][1]["reasoning_content"] == ""
    assert "extra_content" in encoded(HI, asked, provider="google")["messages"][1]["tool_calls"][0]


@pytest.mark.parametrize(
    ("provider", "params", "options"),
    [
        ("openai", {"max_tokens": 9, "stream_options": None}, {"max_completion_tokens": 9}),
        ("mistral", {"max_completion_tokens": 9, "tool_choice": "auto"}, {"max_tokens": 9}),
        ("mistral", {"reasoning": False}, {"reasoning_effort": "none"}),
        ("ollama", {"reasoning": "low", "stream_options": None, "seed": 1}, {"reasoning_effort": "low", "seed": 1}),
        ("openrouter", {"reasoning": "high", "stream_options": None}, {"reasoning": {"effort": "high"}}),
        ("openrouter", {"reasoning": {"max_tokens": 9}, "stream_options": None}, {"reasoning": {"max_tokens": 9}}),
        ("deepseek", {"reasoning": "off", "stream_options": None}, {"thinking": {"type": "disabled"}}),
    ],
)
def test_params_are_sent_as_each_provider_takes_them(provider, params, options):
    request = encoded(HI, provider=provider, params=params)

    assert request == {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True, **options}


@pytest.mark.parametrize(
    ("model", "params", "sent"),
    [
        ("gpt-4.1", {"reasoning": "high"}, (None, 0)),
        ("o3", {"reasoning": "high"}, ("high", None)),
        ("gpt-5-mini", {"reasoning": "off"}, ("low", None)),
        ("gpt-5.5", {}, ("none", 0)),
    ],
)
def test_openais_models_get_only_the_effort_and_sampling_that_they_take(model, params, sent):
    request = encoded(HI, provider="openai", model=model, tools=(TOOL,), params={"temperature": 0, **params})

    assert (request.get("reasoning_effort"), request.get("temperature")) == sent


def test_openrouter_is_asked_to_cache_only_for_the_models_that_need_asking():
    assert "cache_control" in encoded(HI, provider="openrouter", model="anthropic/claude-haiku-4.5")
    assert "cache_control" not in encoded(HI, provider="openrouter", model="openai/gpt-4.1")
