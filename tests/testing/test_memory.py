"""The fake memory, beside the real service wherever the two are meant to agree."""

import pytest

import threadline_memory.service
import threadline_projector.service
from threadline import Agent, Client, ToolContext
from threadline.errors import ConflictError
from threadline.plugins import PatternGuardrail
from threadline.testing import call

VALUES = {"a/1": {"size": "M", "tags": ["red", 1]}, "a/2": ["red", "wool"], "b": 1, "c": True, "d": "A red hat."}
PATTERNS = [None, {"size": "M"}, {"tags": ["red"]}, {"tags": "red"}, "red", ["wool"], 1, True, {}, []]


async def story(client):
    ann = client.memory(user="ann")
    await ann.remember_all(VALUES, id="first")
    told = [await ann.forget("b", id="once"), await ann.forget("b", id="once"), await ann.forget("b")]
    await ann.remember("b", 1)
    with pytest.raises(ConflictError):
        await ann.remember("other", 2, id="first")
    pages = [await ann.query(pattern=each) for each in PATTERNS]
    pages += [
        await ann.query(prefix="a/", limit=1),
        await ann.list(after="a/2"),
        await client.memory(user="bob").list(),
    ]
    told += [([(each.key, each.value) for each in page.memories], page.next) for page in pages]
    return [*told, (await ann.search("red wool")).memories[0].key, (await ann.search("socks")).memories]


async def test_it_answers_as_the_real_service_does(threadline_app, store, postgres_url):
    async with (
        threadline_projector.service.serve(store, postgres_url),
        threadline_memory.service.serve(store, postgres_url, drain=0),
    ):
        assert threadline_app(Agent("a")).drive(story) == await story(Client(store))


def test_a_model_and_a_plain_tool_remember_until_the_memory_expires(threadline_app):
    def note(ctx: ToolContext) -> None:
        ctx.memory.blocking.remember("size", "M")

    model = [[call("remember", key="mood", value="Cross.", short_term=True), call("note")], "Noted.", "Hi.", "Hi."]
    app = threadline_app(Agent("a", tools=[note], memory=True), model=model)
    for minutes in (0, 59, 2):
        app.advance(minutes=minutes)
        app.client.run("a", "Hello.", user="ann")
    recalled = [("Cross." in each.instruction, '"M"' in each.instruction) for each in app.requests()[2:]]
    assert recalled == [(True, True), (False, True)]


def test_conversations_are_searched_as_guardrails_let_them_through(threadline_app):
    guard = PatternGuardrail(r"\d{4}", action="rewrite", replacement="[pin]")
    app = threadline_app(Agent("a", guardrails=[guard]), model=lambda request: "Thanks.")
    for user, text in (("ann", "My kettle is 1234."), ("ann", "Goodbye."), ("bob", "My kettle too.")):
        app.client.run("a", text, user=user)
    found = app.client.memory(user="ann").search_conversations("kettle")
    assert [run.input for run in found] == ["My kettle is [pin]."]
