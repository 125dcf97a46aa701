from tests.support.waiting import until
from tests.topics.test_topics import has_runs, listener, runs_of
from threadline.store.registry import BUILT_IN, CLOCK


async def test_topics_schedules_and_run_time_agents_over_http(system, http):
    await system.start(listener("a", capabilities=["nlp.sum"], tags=["beta"]), services=["agent"])

    async def ask(method, path, status=200, **body):
        reply = await http.request(method, f"/v1/{path}", json=body or None)
        assert reply.status_code == status, reply.text
        return reply.json()

    found = await ask("POST", "pipelines/search", through=["nlp", "nlp"])
    chain = {"type": "chain", "sequence": found["agents"]}
    assert (await ask("PUT", "agents/a%20twice", definition=chain))["definition"] == chain
    await ask("PUT", "agents/b", 422, definition={"skills": ["."]})
    await ask("PUT", "agents/a", 409, definition={})
    assert [each["name"] for each in (await ask("GET", "agents?capability=nlp&tag=beta"))["agents"]] == ["a"]

    await ask("PUT", "topics/t/subscribers/a%20twice")
    assert len((await ask("GET", "subscriptions?topic=t"))["subscriptions"]) == 1
    run = await ask("POST", "topics/t/messages", message=1, id="m", wait=30)
    assert run["output"] == [{"agent": "a twice", "output": "a got a got 1", "error": None}]
    await ask("POST", "topics/t/messages", 409, message=2, id="m")
    assert await ask("DELETE", "topics/t/subscribers/a%20twice") == {"found": True}
    assert (await ask("POST", "capabilities/nlp/messages", message=2, wait=30))["output"][0]["output"] == "a got 2"
    await ask("POST", "capabilities/vision/messages", 404, message=2)

    assert (await ask("POST", "agents/a%20twice/stop"))["stopped"]
    await ask("POST", "runs", 409, agent="a twice", input=1)
    assert not (await ask("POST", "agents/a%20twice/start"))["stopped"]

    await ask("PUT", "schedules/s", 422, agent="a", cron="often", input=1)
    assert (await ask("PUT", "schedules/s", agent="a", cron="@yearly", input=1, timezone="Asia/Tokyo"))["next"]
    assert [(await ask("POST", f"schedules/s/{verb}"))["paused"] for verb in ("pause", "resume")] == [True, False]
    assert await ask("DELETE", "schedules/s") == {"found": True}
    await ask("GET", "schedules/s", 404)
    await ask("POST", "delayed-runs", 422, agent="a", input=3, at="2030-01-31T09:00:00")
    run = await ask("POST", "delayed-runs", agent="a", input=3, delay=0.1)
    assert (await ask("GET", f"threads/{run['thread']}/runs/{run['id']}?wait=30"))["output"] == "a got 3"

    await ask("DELETE", "agents/a", 409)
    assert [(await ask("DELETE", "agents/a%20twice"))["found"] for _ in range(2)] == [True, False]
    await ask("POST", "runs", 404, agent="a twice", input=1)


async def test_built_in_workflows_cannot_be_started_by_name_nor_a_clock_be_halted(system, http):
    await system.start(listener("a"), services=["agent"])
    for agent in BUILT_IN:
        for method, path, more in [
            ("POST", "runs", {}),
            ("POST", "delayed-runs", {"delay": 1}),
            ("PUT", "schedules/s", {"cron": "@daily"}),
        ]:
            reply = await http.request(method, f"/v1/{path}", json={"agent": agent, "input": {}, **more})
            assert (reply.status_code, "Threadline's own" in reply.text) == (422, True)

    await http.put("/v1/schedules/s", json={"agent": "a", "cron": "* * * * * *", "input": 1})
    [clock] = await until(lambda: runs_of(system.store, CLOCK))
    for verb in ("cancel", "pause"):
        assert (await http.post(f"/v1/threads/{clock.run}/runs/{clock.run}/{verb}")).status_code == 409
    ticks = len(await runs_of(system.store, "a"))
    await until(lambda: has_runs(system.store, "a", ticks + 1))
