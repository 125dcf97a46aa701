from tests.support.waiting import until
from threadline.errors import StoreFullError
from threadline.store.registry import ProviderInfo
from threadline_llm import providers


async def listed(store):
    return {info.name: info for info in await store.registry.all(ProviderInfo)}


async def has(store, name):
    return (await listed(store)).get(name)


async def test_a_provider_added_in_yaml_is_served_and_listed_beside_another_replicas(start, provider, store):
    await store.registry.register(ProviderInfo("theirs"))
    config = {
        "providers": {"mine": {"base_url": provider.base_url, "api_key": "my-secret", "default_model": "small"}},
        "aliases": {"smart": ["mine.large", "openai.gpt-4.1"], "unset": "${NO_SUCH_VARIABLE}"},
        "agents": {"a": {"model": "mine.medium?seed=1"}},
    }
    owner = await start(config=config)

    assert (await owner.ask("mine")).message.model == "mine.small"
    assert provider.headers[0]["Authorization"] == "Bearer my-secret"
    await until(lambda: has(store, "responses"))
    found = await listed(store)
    aliases = {"smart": "mine.large, openai.gpt-4.1"}
    assert found["mine"] == ProviderInfo("mine", "chat", ("large", "medium", "small"), aliases)
    assert "theirs" in found


async def test_a_missing_key_is_listed_until_a_call_finds_it(start, store, tmp_path):
    owner = await start()
    assert "Set OPENAI_API_KEY" in (await until(lambda: has(store, "openai"))).problem

    (tmp_path / ".env").write_text("OPENAI_API_KEY=k\n")
    await owner.ask("openai.m")

    async def is_mended():
        return (await has(store, "openai")).problem is None

    await until(is_mended)


async def test_the_service_starts_on_a_full_store_and_registers_when_there_is_room(start, store, monkeypatch):
    async def refuse(*args, **options):
        raise StoreFullError("Full.")

    with monkeypatch.context() as full:
        full.setattr(providers, "REGISTER_SECONDS", 0.05)
        full.setattr(store.bus, "append", refuse)
        owner = await start()
        assert ((await owner.ask()).finish, await listed(store)) == ("stop", {})

    await until(lambda: has(store, "generic"))
