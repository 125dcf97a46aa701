"""Whatever a thread holds, every format makes a request of it that a strict provider accepts."""

import random
import re

import pytest

from tests.llm.wires import HI, TOOL, encoded
from tests.support.objections import anthropic_objection, responses_objection
from tests.support.provider import objection
from threadline.config import ProviderConfig
from threadline.core.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult
from threadline_llm.presets import PRESETS

AUTHORS = ["openai", "mistral", "google", "responses", "anthropic"]
IDS = ["", "a", "b", "x" * 50]


def random_message(rng):
    author = rng.choice(AUTHORS)
    secret = f"sealed-by-{author}"
    natives = [
        None,
        {"item": {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": secret}},
        {"block": {"type": "thinking", "signature": rng.choice(["", secret])}},
        {"fields": {"extra_content": secret}},
    ]

    def some(*makers):
        return tuple(rng.choice(makers)() for _ in range(rng.randrange(4)))

    def text():
        return Text(rng.choice(["", " ", "words"]), rng.choice([None, {"item": {"id": secret}}]))

    def media():
        kind = rng.choice(["image/png", "application/pdf", "video/mp4", "text/csv"])
        return Media(kind, rng.choice([None, b"", b"x"]), rng.choice([None, "file:///a", "https://example.test/a"]))

    def call():
        id = rng.choice([*IDS, "functions.f:0"] if author == "google" else IDS)
        native = rng.choice([None, {"item": {"id": secret}}, {"extra_content": secret}])
        return ToolCall(id, rng.choice(["f", "", "a.b"]), rng.choice(["{}", "", '{"a', "[]"]), native)

    def result():
        return ToolResult(rng.choice(IDS), "f", some(text, media), rng.random() < 0.3)

    said = some(text, media, call, lambda: Reasoning("hm", rng.choice(natives)))
    user, tool = Message("user", some(text, media)), Message("tool", some(result))
    return rng.choice([user, tool, Message("assistant", said, f"{author}.m")])


def chat_objection(request):
    roles = " ".join(message["role"] for message in request["messages"])
    if re.search("^(assistant|tool|$)|assistant$|user user|assistant assistant", roles):
        return f"The roles are out of order: {roles}"
    return objection(request)


@pytest.mark.parametrize(
    ("provider", "model", "check"),
    [
        ("openai", "gpt-4.1", chat_objection),
        ("google", "gemini-3", chat_objection),
        ("mistral", "small", chat_objection),
        ("responses", "gpt-5.5", responses_objection),
        ("anthropic", "claude-haiku-4-5", anthropic_objection),
        ("anthropic", "claude-opus-5-5", anthropic_objection),
    ],
)
def test_any_history_gives_a_valid_request_with_only_the_providers_own_secrets(provider, model, check):
    returned = set()
    for seed in range(400):
        rng = random.Random(seed)
        history = [random_message(rng) for _ in range(rng.randrange(9))]
        params = rng.choice([{}, {"reasoning": "high"}])

        request = encoded(*history, provider=provider, model=model, tools=rng.choice([(), (TOOL,)]), params=params)

        assert check(request) is None, f"seed {seed}"
        returned |= set(re.findall(r"sealed-by-(\w+)", str(request)))
    assert returned == {provider}


def test_mistral_gets_nine_character_ids_and_no_user_straight_after_a_result():
    asked = Message("assistant", (ToolCall("toolu_01", "f", "{}"),), "anthropic.m")

    messages = encoded(HI, asked, HI, provider="mistral")["messages"]

    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert re.fullmatch("[A-Za-z0-9]{9}", messages[2]["tool_call_id"])


def test_a_provider_whose_format_was_changed_is_sent_nothing_of_the_old_one():
    sealed = {"item": {"id": "SEALED"}}
    asked = Message("assistant", (Reasoning("", sealed), ToolCall("a", "f", "{}", sealed)), "mine.m")

    for format in ("chat", "anthropic"):
        assert "SEALED" not in str(encoded(HI, asked, provider="mine", config=ProviderConfig(format=format)))


@pytest.mark.parametrize("provider", PRESETS)
def test_no_parameter_replaces_the_conversation_or_the_tools(provider):
    names = ["model", "messages", "input", "system", "instructions", "tools", "previous_response_id"]

    assert encoded(HI, provider=provider, params=dict.fromkeys(names, "x")) == encoded(HI, provider=provider)
