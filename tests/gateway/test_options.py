import pytest

from tests.gateway.talking import detail, start
from tests.support.provider import calls, in_turn
from threadline.agents import Agent
from threadline.store.registry import AgentInfo

SCHEMA = {"type": "object", "properties": {"legs": {"type": "integer"}}, "required": ["legs"]}


async def test_a_run_may_bring_attachments_a_model_parameters_and_a_schema(system, http):
    await system.start(Agent("support"), script=in_turn('{"legs": "four"}', '{"legs": 4}'))
    picture = {"media_type": "image/png", "data": "iVBORw=="}
    run = await start(http, attachments=[picture], model="generic.other", params={"seed": 7}, output_schema=SCHEMA)

    assert run["output"] == {"legs": 4}
    request = system.provider.requests[0]
    assert (request["model"], request["seed"]) == ("other", 7)
    assert "data:image/png;base64,iVBORw==" in str(request["messages"])


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {}


BAD = {
    "attachments": [
        "a.png",
        [{"data": "AA=="}],
        [{"media_type": "image/png"}],
        [{"media_type": "png", "data": "AA=="}],
        [{"media_type": "image/png", "data": "not base64!"}],
        [{"media_type": "image/png", "url": "a.png"}],
        [{"media_type": "image/png", "data": "AA==", "url": "http://127.0.0.1/a.png"}],
    ],
    "model": ["", "a\nb", "m" * 300, ["a"]],
    "params": [[], "hot", nested(40), nested(400)],
    "output_schema": [
        "object",
        {"type": "thing"},
        {"$schema": []},
        {"$schema": 5},
        {"$schema": "http://["},
        {"pattern": "("},
        {"pattern": "a{99999999999999999999}"},
        {"description": "x" * 70_000},
        nested(400),
    ],
}


@pytest.mark.parametrize("field", BAD)
async def test_a_bad_option_is_refused(store, http, field):
    await store.registry.register(AgentInfo("support"))
    for value in BAD[field]:
        assert detail(await http.post("/v1/runs", json={"agent": "support", "input": "Hi", field: value}), 422)


async def test_whoever_may_run_gives_the_result_of_a_client_tool(system, http, key):
    await system.start(Agent("support"), script=in_turn(calls(("locate", {})), "Found."))
    http.headers["authorization"] = f"Bearer {await key('run')}"
    [item] = (await start(http, thread="t", id="r", client_tools=[{"name": "locate"}]))["waiting"]
    assert (await http.post(f"/v1/threads/t/answers/{item['id']}", json={"result": [59, 10]})).status_code == 200
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["output"] == "Found."
    assert system.provider.requests[-1]["messages"][-1]["content"] == "[59,10]"
