from threadline.store.registry import ProviderInfo


async def entry(http, path, key, name):
    return next(each for each in (await http.get(path)).json()[key] if each["name"] == name)


async def test_agents_and_tools_stay_listed_when_their_service_stops(system, refunds, http):
    for service, path, key, name in (
        ("agent", "/v1/agents", "agents", "support"),
        ("tools", "/v1/tools", "toolboxes", "agent/support"),
    ):
        listed = await entry(http, path, key, name)
        assert listed["online"] and "refund" in str(listed["tools"])
        await system.stop(service)
        assert await entry(http, path, key, name) == listed | {"online": False}


async def test_a_provider_is_listed_with_its_problem(store, http):
    await store.registry.register(ProviderInfo("acme", "chat", ("m",), {"fast": "acme.m"}, "It has no key."))
    listed = await entry(http, "/v1/providers", "providers", "acme")
    assert (listed["aliases"], listed["problem"], listed["online"]) == ({"fast": "acme.m"}, "It has no key.", False)
