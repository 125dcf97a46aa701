"""The wire format alone, with no server."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.provider import DONE, chunk, objection
from threadline.calls import ModelRequest
from threadline.core.messages import Media, Message, Prompt, Reasoning, Text, ToolCall, ToolResult, Usage
from threadline_llm import errors
from threadline_llm.errors import ProviderError
from threadline_llm.presets import PRESETS
from threadline_llm.wire.chat import ChatCompletions

RECORDINGS = Path(os.environ.get("RECORDINGS") or Path(__file__).parents[3] / "shared" / "recordings") / "openai-chat"
HI = Message("user", (Text("Hi"),))


def wire(provider):
    return ChatCompletions(provider, PRESETS[provider].dialect)


def encoded(*messages, provider="generic", **prompt):
    return json.loads(wire(provider).encode(ModelRequest(Prompt("m", **prompt), list(messages)), "m"))


def stream(*events):
    return "".join(e if isinstance(e, str) else f"data: {json.dumps(e)}\n\n" for e in events).encode()


def read(body, size=1, provider="generic"):
    """The reply, and what readers were shown of it."""
    reader, shown = wire(provider).reader("m"), {"text": "", "reasoning": ""}
    for data in [*(body[at : at + size] for at in range(0, len(body), size)), b""]:
        for kind, text in reader.feed(data):
            shown[kind] += text
    return reader.reply(), shown


def reasoning_of(message):
    return "".join(part.text for part in message.parts if isinstance(part, Reasoning))


def answered(message, *parts):
    return Message("tool", tuple(ToolResult(call.id, call.name, parts or (Text("ok"),)) for call in message.calls))


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize("file", sorted(RECORDINGS.glob("*.json")), ids=lambda file: file.stem)
def test_a_recorded_response_parses_as_expected_however_it_is_split(file):
    recording = json.loads(file.read_text())
    body, expected = recording["body"].encode(), recording["expected"]
    if recording["status"] != 200:
        assert errors.from_response(recording["status"], body).said.startswith(expected["error"])
        return
    for size in (1, 2, 7, 64, 1000, len(body)):
        if "error" in expected:
            with pytest.raises(ProviderError) as caught:
                read(body, size)
            assert caught.value.said == expected["error"]
            continue
        reply, _ = read(body, size)
        calls = [{"id": c.id, "name": c.name, "arguments": json.loads(c.arguments)} for c in reply.message.calls]
        assert reply.message.text == expected.get("refusal", expected["text"])
        assert reasoning_of(reply.message) == expected["reasoning"]
        assert calls == expected["tool_calls"]
        assert reply.finish == ("refusal" if "refusal" in expected else expected["finish"])
        usage = Usage(expected["input_tokens"] or 0, expected["output_tokens"] or 0)
        if file.stem.startswith("gemini"):  # Its own count leaves out the reasoning, which ours includes.
            usage = Usage(usage.input_tokens, json.loads(body)["usage"]["total_tokens"] - usage.input_tokens)
        assert reply.usage == usage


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


def test_what_a_provider_needs_back_returns_to_it_and_to_no_other():
    signature = {"google": {"thought_signature": "SIGNED"}}
    events = [chunk(reasoning_content="PONDER"), piece("a", "{", id="c1"), piece(None, "}")]
    body = stream(*events, chunk(tool_calls=[{"extra_content": signature}]), chunk("stop"))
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


texts = st.builds(Text, st.sampled_from(["", " ", "words"]))
media = st.builds(Media, st.sampled_from(["image/png", "video/mp4", "text/csv"]), st.sampled_from([None, b"x"]))
ids = st.sampled_from(["", "a", "b", "functions.f:0", "x" * 50])
tool_calls = st.builds(ToolCall, ids, st.sampled_from(["f", "", "a.b"]), st.sampled_from(["{}", "", '{"a', "[]"]))
results = st.builds(ToolResult, ids, st.just("f"), st.lists(texts | media, max_size=2).map(tuple))
messages = st.one_of(
    st.builds(Message, st.just(role), st.lists(parts, max_size=3).map(tuple), st.just("other.m"))
    for role, parts in [
        ("user", texts | media),
        ("assistant", texts | tool_calls | st.just(Reasoning("hm"))),
        ("tool", results),
    ]
)


@settings(deadline=None, max_examples=200, database=None)
@given(st.lists(messages, max_size=8), st.sampled_from(["openai", "mistral"]))
def test_any_history_gives_a_request_that_a_strict_provider_accepts(history, provider):
    request = encoded(HI, *history, provider=provider)

    assert objection(request) is None
    roles = " ".join(message["role"] for message in request["messages"])
    assert "user user" not in roles
    assert "assistant assistant" not in roles
    assert provider != "mistral" or "tool user" not in roles
    for message in request["messages"]:
        assert all(re.fullmatch(PRESETS[provider].dialect.call_id, c["id"]) for c in message.get("tool_calls", ()))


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
    ],
)
def test_params_are_sent_as_each_provider_takes_them(provider, params, options):
    request = encoded(HI, provider=provider, params=params)

    assert request == {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True, **options}
