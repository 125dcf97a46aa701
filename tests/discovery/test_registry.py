import asyncio

import pytest
from pydantic import BaseModel

from tests.support.provider import calls
from tests.topics.test_topics import listener
from threadline import Agent, Schedule, workflow
from threadline.client import Client
from threadline.errors import InvalidError, NotFoundError, SetupError
from threadline.project import load_project
from threadline_agent.service import serve
from threadline_agent.team import describe


class Order(BaseModel):
    id: int


class Invoice(BaseModel):
    total: float


async def register(store, *agents):
    for agent in agents:
        await store.registry.register(describe(agent))
    return Client(store)


async def test_agents_are_found_by_capability_and_tag(store):
    client = await register(
        store,
        Agent("a", version="1.2", capabilities=["nlp.summarization"], tags=["beta"], output=Order),
        Agent("b", capabilities=["nlp"]),
        Agent("c", capabilities=["nlp2"], tags=["beta"]),
    )

    async def found(**wanted):
        return "".join(agent.name for agent in await client.agents(**wanted))

    assert [await found(capability=each) for each in ("nlp", "nlp.summarization", "nlp.sum")] == ["ab", "a", ""]
    assert (await found(tag="beta"), await found(tag="beta", capability="nlp"), await found()) == ("ac", "a", "abc")
    listed = await client.get_agent("a")
    assert (listed.version, listed.output_schema["required"]) == ("1.2", ["id"])


async def test_a_pipeline_is_found_by_matching_types(store):
    client = await register(
        store,
        Agent("anything"),
        Agent("bill", input=Order, output=Invoice, capabilities=["money.bill"]),
        Agent("count", input=str, output=int, capabilities=["nlp.count"]),
        Agent("read", input=str, output=Order, capabilities=["nlp.extract"]),
    )
    assert await client.find_pipeline(input=str, output=Invoice) == ["read", "bill"]
    assert await client.find_pipeline(through=["nlp", "money"]) == ["read", "bill"]
    with pytest.raises(NotFoundError, match="For bill, it is a whole number"):
        await client.find_pipeline(through=["nlp.count", "money"])
    with pytest.raises(NotFoundError, match="lead from"):
        await client.find_pipeline(input=Invoice, output=Order)
    with pytest.raises(InvalidError):
        await client.find_pipeline()
    with pytest.raises(InvalidError, match="The input schema"):
        await client.find_pipeline(input={"type": "thing"})


async def test_a_missing_capability_stops_the_worker_and_names_what_there_is(store):
    agents = [listener("a", requires=["nlp"], capabilities=["nlp"]), listener("b", capabilities=["nlp2"])]
    with pytest.raises(SetupError, match=r"'a' requires nlp, which no other agent has.*nlp2.*within 0.1 s"):
        async with serve(store, {agent.name: agent for agent in agents}, patience=0.1):
            pytest.fail("It started.")


async def test_two_apps_that_require_each_other_start_and_call_each_other_by_name(system, open_store):
    @workflow(capabilities=["money.bill"], requires=["desk"])
    async def bill(ctx, order: Order) -> str:
        return await ctx.call("greet", order.id)

    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls(("bill", {"input": {"id": 7}}))

    desk = Agent("desk", agents=["bill"], capabilities=["desk"], requires=["money"])
    await system.start(desk, listener("greet"), script=script, services=["llm"])
    first = asyncio.create_task(system.add("agent"))
    async with serve(await open_store(), {"bill": bill}, drain=0):
        await first
        assert (await system.client.run("desk", "Bill it")).output == "greet got 7"
    [offered] = system.provider.requests[0]["tools"]
    assert offered["function"]["parameters"]["properties"]["input"]["required"] == ["id"]


def test_yaml_declares_the_same_and_a_mistake_has_its_line(tmp_path):
    text = (
        "default_model: passthrough\nagents:\n  a:\n    version: 1.10\n    tags: beta\n    capabilities: [nlp.sum]\n"
        "    topics: [orders]\n    schedules:\n      nine: {cron: 0 9 * * *, input: {n: 1}, timezone: Asia/Tokyo}\n"
    )
    (tmp_path / "threadline.yaml").write_text(text)
    agent = load_project(tmp_path).agents["a"]
    assert (agent.version, agent.tags, agent.capabilities, agent.topics) == ("1.10", ["beta"], ["nlp.sum"], ["orders"])
    assert agent.schedules == {"nine": Schedule("0 9 * * *", {"n": 1}, "Asia/Tokyo")}
    (tmp_path / "threadline.yaml").write_text(text.replace("Tokyo", "Atlantis"))
    with pytest.raises(SetupError, match=r"threadline.yaml, line 3.*no time zone"):
        load_project(tmp_path)
