from tests.gateway.talking import STREAM, detail, start
from tests.support.provider import calls, in_turn
from tests.support.waiting import until
from threadline import Agent, Plugin, tool


async def test_an_answer_is_signed_and_may_edit_the_call(refunds, http):
    (item,) = (await start(http, [17], thread="t", id="r"))["waiting"]
    body = {"approve": True, "arguments": {"order": 18}, "by": "ann", "reason": "Typo"}
    await http.post(f"/v1/threads/t/answers/{item['id']}", json=body)
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["status"] == "completed"
    assert refunds == [18]
    assert {"kind": "ask", **body} in [
        each.get("result") for each in (await http.get("/v1/threads/t/events")).json()["events"]
    ]


async def test_pause_and_resume_take_a_signature_or_no_body(refunds, http):
    await start(http, [17], thread="t", id="r")
    paused = (await http.post("/v1/threads/t/runs/r/pause", json={"by": "ann"})).json()
    assert [item["text"] for item in paused["waiting"] if item["kind"] == "paused"] == ["Paused by ann."]
    assert [item["kind"] for item in (await http.post("/v1/threads/t/runs/r/resume")).json()["waiting"]] == ["approval"]
    assert "no run 'x'" in detail(await http.post("/v1/threads/t/runs/x/pause"), 404)


async def test_a_run_takes_a_policy_a_budget_a_timeout_and_state(refunds, http):
    run = await start(http, thread="t", budget={"tokens": 1, "on_exhausted": "wait"}, state={"plan": "gold"})
    assert (await start(http, thread="t", on_busy="reject"))["error"]["code"] == "busy"
    await http.post(f"/v1/threads/t/answers/{run['waiting'][0]['id']}", json={"tokens": 50_000})
    assert (await http.get(f"/v1/threads/t/runs/{run['id']}?wait=30")).json()["output"] == "All done."
    assert (await http.get("/v1/threads/t/state")).json() == {"state": {"plan": "gold"}}
    assert (await http.get("/v1/threads/t/state?at=1")).json() == {"state": {}}
    assert "no event 999" in detail(await http.get("/v1/threads/t/state?at=999"), 404)
    for name, value in {"budget": {}, "timeout": -1, "on_busy": "wait"}.items():
        assert name in detail(await http.post("/v1/runs", json={"agent": "support", "input": "Hi", name: value}), 422)


async def test_an_item_is_listed_with_its_expiry_and_refused_after_it(
    system, open_gateway, start_projector, database_url
):
    @tool(approval=True)
    def refund() -> str:
        return "Paid."

    await system.start(Agent("support", tools=[refund], approval_timeout=1), script=in_turn(calls(("refund", {}))))
    await start_projector()
    http = await open_gateway(database_url=database_url)
    (item,) = (await start(http, thread="t"))["waiting"]
    await system.stop("agent")
    assert (await http.get("/v1/waiting")).json()["waiting"] == [item]
    await until(lambda: system.store.bus.now() > item["expires"])
    detail(await http.post(f"/v1/threads/t/answers/{item['id']}", json={"approve": True}), 409)


async def test_a_held_reply_is_sent_only_to_who_asks(system, http):
    class Censor(Plugin):
        def after_model(self, ctx):
            ctx.text = "Censored."

    await system.start(Agent("support", plugins=[Censor()]), script=in_turn("The secret."))
    await start(http, thread="t", id="r")
    for headers in ({}, STREAM):
        assert "secret" not in (await http.get("/v1/threads/t/events?run=r", headers=headers)).text
        assert "secret" in (await http.get("/v1/threads/t/events?run=r&held=true", headers=headers)).text
    detail(await http.get("/v1/threads/t/events?held=1"), 422)
