import pytest

from tests.support.provider import calls
from tests.support.waiting import until
from tests.topics.test_topics import has_runs, listener
from threadline import Schedule, workflow
from threadline.client import Client
from threadline.core.commands import Start
from threadline.core.thread import Address
from threadline.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from threadline.store.journals import START

DEFAULT = "default_model: generic.scripted\n"


def say_instruction(request):
    return request["messages"][0]["content"]


async def test_running_and_later_workers_serve_each_tenants_own_agent_as_it_is_now(system):
    await system.start(script=say_instruction, config=DEFAULT)
    client, acme, nobody = system.client, Client(system.store, "acme"), Client(system.store, "nobody")
    await client.set_agent("helper", {"instruction": "one"})
    await acme.set_agent("helper", {"instruction": "acme's $${X}", "tags": ["own"]})
    assert [(await each.run("helper", "Hi")).output for each in (client, acme)] == ["one", "acme's ${X}"]
    for _ in range(2):
        assert (await client.set_agent("helper", {"instruction": "two"})).revision == 2
    assert (await client.run("helper", "Hi")).output == "two"

    await system.stop("agent")
    with pytest.raises(UnavailableError, match="No agent service"):
        await client.set_agent("helper", {})
    await system.add("agent")
    assert ((await client.run("helper", "Hi")).output, (await client.get_agent("helper")).online) == ("two", True)
    assert [len(await each.agents(tag="own")) for each in (client, acme, nobody)] == [0, 1, 0]
    with pytest.raises(NotFoundError):
        await nobody.run("helper", "Hi")
    await system.store.inbox.send(address := Address("nobody", "t"), "helper", Start("Hi"))
    head = await until(lambda: system.store.log.head(address))
    assert head.commit.events[0].error.code == "not_found"


async def test_a_stopped_agent_refuses_new_runs_and_finishes_those_it_accepted(system):
    @workflow
    async def boss(ctx):
        return await ctx.call("helper", "Hi")

    def script(request):
        return "Done." if len(request["messages"]) > 1 else calls(("ask_human", {"question": "Sure?"}))

    await system.start(boss, script=script, config=DEFAULT)
    client = system.client
    await client.set_agent("helper", {"human_input": True, "topics": ["t"]})
    waiting = await client.run("helper", "Hi", thread="t")
    await system.stop("agent")
    await client.run("helper", "More", thread="t", id="queued", wait=0)
    assert (await client.stop_agent("helper")).stopped
    await system.add("agent")

    with pytest.raises(ConflictError, match="is stopped"):
        await client.run("helper", "Hi")
    assert (await client.run("boss", None)).error.code == "agent_stopped"
    assert (await client.publish("t", 1, wait=None)).output == []
    assert (await client.answer("t", waiting.waiting[0].id, text="Yes", wait=None)).output == "Done."
    assert (await client.run("helper", "More", thread="t", id="queued")).output == "Done."
    await client.start_agent("helper")
    assert (await client.run("helper", "Again", thread="t")).output == "Done."


async def test_its_schedules_tick_and_an_agent_deployed_later_takes_its_name(system):
    await system.start(config=DEFAULT)
    client = system.client
    await client.set_agent("job", {"schedules": {"often": {"cron": "* * * * * *", "input": "Go"}}})
    await until(lambda: has_runs(system.store, "job", 1))
    await client.set_agent("job", {})

    async def is_unscheduled():
        return not await client.schedules()

    await until(is_unscheduled)
    system.deploy(listener("job"))
    await system.add("agent")
    assert {(await client.run("job", 1)).output for _ in range(3)} == {"job got 1"}
    assert (await client.get_agent("job")).definition is None


async def test_a_bad_definition_is_refused_with_its_reason_and_nothing_is_stored(system, monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "hidden")
    await system.start(listener("deployed"), services=["agent"], config=DEFAULT)
    for definition, said in [
        ({"instructon": "x"}, "^'instructon' is not a known key.*instruction"),
        ({"instruction": "${SOME_SETTING}"}, "cannot read the variable"),
        ({"params": {"stop": ["${SOME_SETTING:x}"]}}, "cannot read the variable"),
        ({"skills": ["skills"]}, "cannot have `skills`"),
        ({"plugins": ["mine"]}, "cannot have the plugin"),
        ({"servers": [{"command": "true"}]}, "must be text"),
        ({"servers": ["files"]}, "no MCP server"),
        ({"toolboxes": ["agent/deployed"]}, "an agent's own"),
        ({"model": "nobody.m"}, "nobody"),
        ({"params": {"api_key": "k"}}, "must not hold api_key"),
        ({"requires": ["nlp"]}, "requires nlp"),
        ({"output": {"type": "thing"}}, "not valid"),
    ]:
        with pytest.raises(InvalidError, match=said):
            await system.client.set_agent("a", definition)
    for name in ("deployed", "threadline.publish"):
        with pytest.raises(ConflictError, match="deployed from files"):
            await system.client.set_agent(name, {})
    with pytest.raises(ConflictError):
        await system.client.stop_agent("deployed")
    assert await system.store.runtime_agents.journal("default").head() == START


async def test_a_pattern_is_checked_with_its_peers_and_a_run_keeps_the_definition_that_it_began_with(system):
    @workflow
    async def gate(ctx, text: str) -> str:
        return f"{text}, {await ctx.ask('Well?')}"

    await system.start(gate, listener("a"), listener("b"), listener("sum", input=list[int]), services=["agent"])
    client = system.client
    await client.set_agent("line", {"type": "chain", "sequence": ["gate", "a"], "topics": ["t"]})
    await client.set_agent("outer", {"type": "parallel", "fan_out": ["line", "b"]})
    [question] = (await client.run("line", "one", thread="t")).waiting
    await client.set_agent("line", {"type": "chain", "sequence": ["b"]})
    await system.stop("agent")
    await system.add("agent")
    assert (await client.answer("t", question.id, text="yes", wait=None)).output == "a got one, yes"
    assert (await client.run("outer", "two")).output == ["b got two"] * 2

    for definition, said in [
        ({"type": "chain", "sequence": ["outer"]}, "in a cycle"),
        ({"type": "chain", "sequence": ["gat"]}, "no agent 'gat'.*gate"),
        ({"type": "chain", "sequence": ["gate", "sum"]}, "a list"),
        ({"model": "passthrough"}, "cannot become"),
    ]:
        with pytest.raises(InvalidError, match=said):
            await client.set_agent("line", definition)


async def test_a_router_is_shown_the_descriptions_of_run_time_agents(system):
    await system.start(script=lambda request: '{"agent": "poet"}', config=DEFAULT)
    await system.client.set_agent("poet", {"description": "Writes verse."})
    await system.client.set_agent("desk", {"type": "router", "agents": ["poet"]})
    await system.client.run("desk", "Hi")
    assert "- poet: Writes verse." in say_instruction(system.provider.requests[0])


async def test_a_deleted_agent_finishes_its_runs_and_leaves_no_schedule_or_subscription(system):
    def script(request):
        return "Done." if len(request["messages"]) > 1 else calls(("ask_human", {"question": "Sure?"}))

    await system.start(script=script, config=DEFAULT)
    client, yearly = system.client, {"cron": "@yearly", "input": "Go"}
    await client.set_agent("helper", {"human_input": True, "topics": ["t"], "schedules": {"own": yearly}})
    await client.set_agent("line", {"type": "chain", "sequence": ["helper"]})
    await until(client.schedules)
    await client.subscribe("u", "helper")
    await client.set_schedule("added", "helper", Schedule(**yearly))
    [question] = (await client.run("helper", "Hi", thread="t")).waiting
    with pytest.raises(ConflictError, match="'line' calls"):
        await client.delete_agent("helper")
    assert [await client.delete_agent(name) for name in ("line", "helper", "helper")] == [True, True, False]

    await system.stop("agent")
    await system.add("agent")
    assert await client.agents() == await client.schedules() == []
    for refused in (client.run("helper", "Hi"), client.start_agent("helper")):
        with pytest.raises(NotFoundError):
            await refused
    with pytest.raises(InvalidError, match="no agent 'helper'"):
        await client.set_agent("boss", {"handoffs": ["helper"]})
    assert (await client.answer("t", question.id, text="Yes", wait=None)).output == "Done."
    await client.set_agent("helper", {"instruction": "Back."})
    assert ((await client.run("helper", "Hi")).output, await client.subscriptions()) == ("Done.", [])


async def test_an_agent_that_has_left_its_files_can_be_deleted_and_deployed_again(system):
    job = listener("job", topics=["t"], schedules={"own": Schedule("@yearly", 1)})
    await system.start(job, services=["agent"])
    client = system.client
    await system.stop("agent")
    system.deploy()
    await system.add("agent")
    await client.run("job", 1, thread="t", id="early", wait=0)
    with pytest.raises(ConflictError, match="Every tenant"):
        await Client(system.store, "acme").delete_agent("job")
    assert await client.delete_agent("job")
    assert await client.agents() == await client.schedules() == (await client.publish("t", 1, wait=None)).output == []
    with pytest.raises(NotFoundError):
        await client.run("job", 1)

    system.deploy(job)
    await system.add("agent")
    assert (await client.get("t", "early", wait=None)).output == (await client.run("job", 1)).output == "job got 1"
