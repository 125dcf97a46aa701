import asyncio
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest
from aiohttp import web

import threadline_llm.service
from tests.memory.test_entries import keys
from tests.projector.conftest import Tables
from tests.support.waiting import until
from threadline.config import load_config
from threadline.core.values import encode
from threadline.memory.embeddings import Embed
from threadline_memory import operations
from threadline_memory.embedders import embedder_for
from threadline_memory.words import searchable, text_of
from threadline_projector.rebuild import rebuild

KEY = "sk-a-secret-of-some-length"
TOPICS = (("dog", "puppy"), ("tea", "drink"), ("car", "vehicle"))


class Provider:
    """Embeds a text by its topic. The model `wide` has longer vectors, and `turned` has them in another order."""

    def __init__(self):
        self.requests, self.failure, self.is_open = [], None, asyncio.Event()
        self.is_open.set()

    async def handle(self, http):
        request = await http.json()
        self.requests.append((http.headers["Authorization"], request))
        await self.is_open.wait()
        if status := self.failure or (400 if any("poison" in text for text in request["input"]) else None):
            return web.json_response({"error": {"message": f"No, {KEY}."}}, status=status)
        data = [
            {"index": n, "embedding": self.vector(request["model"], text)} for n, text in enumerate(request["input"])
        ]
        return web.json_response({"data": data[::-1]})

    def vector(self, model, text):
        vector = [int(any(word in text for word in topic)) for topic in TOPICS]
        return {"wide": [*vector, 0, 0], "turned": vector[::-1]}.get(model, vector)


@pytest.fixture
async def provider(open_store, tmp_path):
    """Behind the llm service."""
    provider, app = Provider(), web.Application()
    app.router.add_post("/v1/embeddings", provider.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    section = f"{{base_url: 'http://127.0.0.1:{runner.addresses[0][1]}/v1', api_key: {KEY}}}"
    (tmp_path / "threadline.yaml").write_text(f"generic: {section}\nanthropic: {section}")
    store = await open_store()
    async with threadline_llm.service.serve(store, load_config(tmp_path), drain=0):
        await store.declare()  # A round trip, after which the server has every subscription.
        yield provider
    await runner.cleanup()


@pytest.fixture
def add(services, tmp_path):
    async def add(model, **options):
        return await services.add(
            embedder=embedder_for(services.store, model, tmp_path), min_similarity=0.15, **options
        )

    return add


async def found_whole(memories, text):
    async def whole():
        found = await memories.search(text)
        return found.note is None and found

    return keys(await until(whole, 100))


async def test_a_real_model_finds_a_memory_from_a_paraphrase_that_shares_no_word_with_it(services, add):
    await add("fastembed.Xenova/all-MiniLM-L6-v2")
    ann = services.client.memory(user="ann")
    facts = {
        "a": ("She is allergic to peanuts.", "Which foods would make this customer ill?"),
        "b": ("Her puppy is called Biscuit.", "What name does the dog have?"),
        "c": ("Commutes by bicycle every morning.", "How does this person travel to work?"),
        "d": ("Pays with a Visa card.", "preferred billing method"),
    }
    await ann.remember_all({key: fact for key, (fact, _) in facts.items()})
    for key, (fact, paraphrase) in facts.items():
        assert not set(searchable(text_of(key, fact)).split()) & set(searchable(paraphrase).split())
        assert (await found_whole(ann, paraphrase))[0] == key


async def test_words_and_meaning_are_fused_and_a_search_sees_the_write_before_it(services, add, provider):
    await add("generic.small?dimensions=3")
    ann, bob = services.client.memory(user="ann"), services.client.memory(user="bob")
    await bob.remember("his", "A puppy, Rex.")
    await ann.remember_all({"both": "A puppy, Rex.", "meaning": "A puppy.", "words": "Rex.", "neither": "A car."})

    found = await ann.search("dog Rex")
    assert (keys(found)[0], set(keys(found)), found.note) == ("both", {"both", "meaning", "words"}, None)
    await ann.remember("meaning", "Green tea.")
    await ann.forget("both")
    await ann.remember("gone", "A puppy.", ttl=0.001)
    assert (keys(await ann.search("dog")), keys(await ann.search("drink"))) == ([], ["meaning"])
    assert provider.requests[-1][0] == f"Bearer {KEY}"
    assert provider.requests[-1][1].items() >= {"model": "small", "dimensions": 3}.items()


async def test_an_embedder_that_fails_or_hangs_loses_no_write(services, add, provider, monkeypatch):
    provider.failure = 401
    await add("generic.small")
    ann = services.client.memory(user="ann")
    await ann.remember("pet", "A puppy.")
    found = await ann.search("puppy")
    assert (keys(found), "answered 401" in found.note, KEY in found.note) == (["pet"], True, False)

    with monkeypatch.context() as patch:
        patch.setattr(operations, "MEANING_SECONDS", 0.05)
        provider.failure = None
        provider.is_open.clear()
        found = await ann.search("puppy")
        assert (keys(found), "did not answer" in found.note) == (["pet"], True)
    provider.is_open.set()
    assert await found_whole(ann, "dog") == ["pet"]


async def test_a_text_that_the_model_refuses_holds_up_no_other(services, add, provider):
    await add("generic.small")
    ann = services.client.memory(user="ann")
    await ann.remember_all({"a": "A car.", "b": "A poison label.", "c": "A puppy."})
    assert (await found_whole(ann, "dog"), await found_whole(ann, "label")) == (["c"], ["b"])


async def test_a_new_model_or_a_rebuild_embeds_everything_again_and_mixes_nothing(services, add, provider):
    ann = services.client.memory(user="ann")
    replica = await services.add()
    await ann.remember_all({"pet": "A puppy.", **{f"ride {n}": "A car." for n in range(400)}})
    for model in ("small", "turned", "wide"):
        await replica.aclose()
        replica = await add(f"generic.{model}")
        assert await found_whole(ann, "dog") == ["pet"]
    services.drop_tables()
    assert await found_whole(ann, "dog") == ["pet"]


async def test_without_pgvector_words_are_searched_and_the_answer_says_so(bare, provider, database_url, tmp_path):
    role, place = f"r{uuid.uuid4().hex}", urlsplit(database_url)
    with psycopg.connect(database_url, autocommit=True) as admin:  # This role may not create the extension.
        admin.execute(f"create role {role} login password 'p'; grant create on database {place.path[1:]} to {role}")
    url = place._replace(netloc=f"{role}:p@{place.hostname}:{place.port}").geturl()
    await bare.add_projector(url)
    await bare.add(url, embedder=embedder_for(bare.store, "generic.small", tmp_path), min_similarity=0.15)
    ann = bare.client.memory(user="ann")
    await ann.remember("pet", "A puppy.")

    found = await ann.search("puppy")
    assert (keys(found), "lacks pgvector" in found.note, provider.requests) == (["pet"], True, [])
    Tables(database_url, bare.store).rows("create extension vector schema public")
    assert await found_whole(ann, "dog") == ["pet"]


@pytest.mark.parametrize(
    ("model", "words"),
    [("anthropic.x", "no embeddings"), ("passthrough", "not one embedding model"), ("nobody.x", "provider")],
)
async def test_a_model_that_cannot_embed_is_explained(store, provider, model, words):
    assert words in (await store.bus.request(store.subjects.embedding_calls, encode(Embed(model, ["a"])), 30)).decode()


@pytest.mark.parametrize("memory", [False, True])
async def test_a_rebuild_keeps_the_vectors_unless_asked_and_mends_a_scope_that_lost_rows(
    services, add, provider, memory
):
    await add("generic.small")
    ann, bob = services.client.memory(user="ann"), services.client.memory(user="bob")
    await ann.remember("pet", "A puppy.")
    await bob.remember("ride", "A vehicle.")
    assert (await found_whole(ann, "dog"), await found_whole(bob, "car")) == (["pet"], ["ride"])
    services.tables.rows("delete from memories where key = 'ride'")
    provider.requests.clear()

    await rebuild(services.store, services.url, memory=memory)

    await services.tables.become("select key from memories order by 1", ["pet", "ride"])
    await ann.remember("cup", "Green tea.")
    assert [await found_whole(ann, text) for text in ("dog", "drink")] == [["pet"], ["cup"]]
    assert await found_whole(bob, "car") == ["ride"]
    assert ("puppy" in str(provider.requests)) == memory
