from tests.gateway.talking import detail, start

ANN = "/v1/memory/user/ann%2F1"


async def test_memories_are_written_read_searched_and_removed(system, refunds, http, start_projector, start_memory):
    await start_projector()
    await start_memory()
    written = (await http.put(f"{ANN}/entries/size%2Fshirt", json={"value": {"size": "M"}, "short_term": True})).json()
    await http.put(f"{ANN}/entries/pet", json={"value": "A dog.", "id": "one"})
    await start(http, "Where is my lamp?", user="ann/1", thread="t")

    assert (await system.client.memory(user="ann/1").recall("size/shirt")).expires_at == written["expires_at"]
    assert (await http.get(f"{ANN}/entries/size%2Fshirt")).json() == written
    for wanted in ({"prefix": "size/"}, {"pattern": '{"size": "M"}'}, {"after": "pet"}):
        assert (await http.get(f"{ANN}/entries", params=wanted)).json() == {"memories": [written], "next": None}
    assert (await http.post(f"{ANN}/search", json={"text": "shirts"})).json()["memories"] == [written]
    runs = (await http.post(f"{ANN}/conversations/search", json={"text": "lamps"})).json()["runs"]
    assert [(run["thread"], run["output"]) for run in runs] == [("t", "All done.")]
    assert [(await http.delete(f"{ANN}/entries/pet")).json()["found"] for _ in range(2)] == [True, False]

    assert "no memory 'pet'" in detail(await http.get(f"{ANN}/entries/pet"), 404)
    assert "different write" in detail(await http.put(f"{ANN}/entries/pet", json={"value": 1, "id": "one"}), 409)
    assert "thread, user, agent" in detail(await http.get("/v1/memory/team/a/entries"), 404)
    assert "pattern" in detail(await http.get(f"{ANN}/entries?pattern=%7B"), 422)
    assert "ttl" in detail(await http.put(f"{ANN}/entries/a", json={"value": 1, "ttl": -1}), 422)
    assert "Split" in detail(await http.put(f"{ANN}/entries/a", json={"value": "x" * 40_000}), 413)
