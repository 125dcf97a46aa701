"""Questions from real MCP servers, through the whole system."""

import asyncio
import json
from typing import Annotated

import pytest
import yaml
from mcp.server import MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from mcp.server.request_state import RequestStateSecurity
from mcp_types import ToolAnnotations
from pydantic import BaseModel

from tests.support.provider import calls
from tests.support.system import SERVICES
from tests.support.waiting import until
from tests.tools.published import published
from tests.tools.remote import KINDS, TOKEN, Remote
from threadline import Agent
from threadline.errors import InvalidError
from threadline_tools.servers import kept, open_calls


class Seat(BaseModel):
    row: int


class Meal(BaseModel):
    dish: str


class Airline(Remote):
    security = None

    def _shop(self):
        airline = MCPServer("airline", log_level="CRITICAL", request_state_security=self.security)

        async def seat_of(who: str):
            if who.startswith("slow"):
                self.payments.append(f"{who} began")
                await self.release.wait()
            return Elicit(f"Which row for {who}? {TOKEN}", Seat)

        def meal_of(who: str):
            return Elicit(f"Which dish for {who}?", Meal)

        @airline.tool()
        async def book(who: str, seat: Annotated[Seat, Resolve(seat_of)]) -> str:
            self.payments.append(who)
            return f"{who} sits in {seat.row}"

        @airline.tool(annotations=ToolAnnotations(read_only_hint=True))
        async def quote(
            who: str, seat: Annotated[Seat, Resolve(seat_of)], meal: Annotated[Meal, Resolve(meal_of)]
        ) -> str:
            return f"{meal.dish} in {seat.row}"

        return airline


def script(request):
    """The input lists the calls to make, and the answer lists their results."""
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    return json.dumps(results) if results else calls(*map(tuple, json.loads(request["messages"][-1]["content"])))


async def start(system, entry):
    config = yaml.safe_dump({"mcp": {"servers": {"s": entry}}})
    return (await system.start(Agent("a", servers=["s"]), script=script, config=config)).client


@pytest.fixture
async def airline(system):
    """Starts a server of this kind, and the system."""
    started = []

    async def airline(kind, security=None, **entry):
        started.append(server := Airline(kind))
        server.security = security
        await server.start()
        await start(system, server.entry(trusted=True, **entry))
        return server

    yield airline
    await system.close()
    for server in started:
        await server.crash()


@pytest.fixture
def unhurried(monkeypatch):
    """Each call waits for the question of the one before, however busy the machine is."""
    monkeypatch.setattr(open_calls, "HEAD_START_SECONDS", 60)
    monkeypatch.setattr(open_calls, "TURN_SECONDS", 60)


async def ask(system, tool, *people):
    return await system.client.run("a", [(tool, {"who": who}) for who in people], thread="t", id="r")


async def answer(system, run, **decision):
    return await system.client.answer("t", run.waiting[0].id, **decision, wait=None)


async def restart(system, server):
    await system.close()
    await server.crash()
    await server.start()
    for name in SERVICES:
        await system.add(name)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_form_is_checked_and_answered_later_than_the_servers_timeout(system, airline, kind):
    server = await airline(kind, read_timeout_seconds=1)
    run = await ask(system, "book", "ann")
    (item,) = run.waiting
    assert (item.kind, item.tool, item.schema["required"]) == ("question", "book", ["row"])
    assert item.text.startswith("Which row for ann?")
    assert TOKEN not in repr(await system.events("t"))
    with pytest.raises(InvalidError, match="row: 'front' is not of type 'integer'"):
        await answer(system, run, result={"row": "front"})
    with pytest.raises(InvalidError, match="is a form"):
        await answer(system, run, text="7")
    await until(lambda: system.store.bus.now() > item.since + 1.1)
    assert json.loads((await answer(system, run, result={"row": 7})).output) == ["ann sits in 7"]
    assert server.payments == ["ann"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_declined_question_reaches_the_server_as_one(system, airline, kind):
    server = await airline(kind)
    assert "decline" in (await answer(system, await ask(system, "book", "ann"), approve=False)).output
    assert server.payments == []


@pytest.mark.parametrize("kind", KINDS)
async def test_concurrent_calls_get_their_own_questions_and_answers_on_any_replica(system, airline, unhurried, kind):
    server = await airline(kind)
    await system.add("tools")
    rows = {f"guest{number}": number for number in range(8)}
    await ask(system, "book", *rows)

    async def all_asked():
        return len((run := await system.client.get("t", "r")).waiting) == len(rows) and run.waiting

    for item in reversed(await until(all_asked)):
        assert item.text.startswith(f"Which row for {item.arguments['who']}?")
        await system.client.answer("t", item.id, result={"row": rows[item.arguments["who"]]})
    run = await system.client.get("t", "r", wait=None)
    assert json.loads(run.output) == [f"{who} sits in {row}" for who, row in rows.items()]
    assert sorted(server.payments) == list(rows)


async def test_of_two_questions_that_cannot_be_told_apart_one_is_refused(system, airline, monkeypatch):
    monkeypatch.setattr(open_calls, "HEAD_START_SECONDS", 0)
    server = await airline("sse")
    asking = asyncio.create_task(ask(system, "book", "slow1", "slow2"))
    await until(lambda: len(server.payments) == 2)
    server.release.set()
    run = await asking
    who = run.waiting[0].arguments["who"]
    assert run.waiting[0].text.startswith(f"Which row for {who}?")
    results = json.loads((await answer(system, run, result={"row": 3})).output)
    results.remove(f"{who} sits in 3")
    assert "not known which call" in results[0]


async def test_a_server_that_keeps_its_key_goes_on_after_everything_has_restarted(system, airline):
    server = await airline("current", RequestStateSecurity(keys=[b"k" * 32]))
    run = await ask(system, "book", "ann")
    await restart(system, server)
    assert json.loads((await answer(system, run, result={"row": 7})).output) == ["ann sits in 7"]


@pytest.mark.parametrize("kind", ["current", "previous"])
async def test_a_lost_call_that_is_safe_to_repeat_is_given_its_answers_again(system, airline, kind):
    server = await airline(kind)
    run = await ask(system, "quote", "ann")
    for last in (False, True):
        if last:
            await restart(system, server)
        decision = {"text": "soup"} if "dish" in run.waiting[0].text else {"result": {"row": 7}}
        run = await answer(system, run, **decision)
    assert json.loads(run.output) == ["soup in 7"]


@pytest.mark.parametrize("kind", ["current", "previous"])
async def test_any_other_lost_call_is_repeated_only_if_a_person_says_so(system, airline, kind):
    server = await airline(kind)
    run = await ask(system, "book", "ann")
    await restart(system, server)
    run = await answer(system, run, result={"row": 7})
    assert ([item.kind for item in run.waiting], server.payments) == (["unknown_outcome"], [])
    assert json.loads((await answer(system, run, resolve="retry")).output) == ["ann sits in 7"]


async def test_calls_are_kept_only_so_many_and_so_long(system, airline, monkeypatch):
    await airline("previous")
    monkeypatch.setattr(kept, "MAX_KEPT", 1)
    client = system.client
    pushed_out, newer = [await client.call_tool("a", "book", {"who": who}) for who in ("ann", "bob")]

    async def outcome(run):
        run = await client.answer(run.thread, run.waiting[0].id, result={"row": 1}, wait=None)
        return run.output or run.waiting[0].kind

    assert [await outcome(pushed_out), await outcome(newer)] == ["unknown_outcome", "bob sits in 1"]
    monkeypatch.setattr(kept, "KEEP_SECONDS", 0)
    assert await outcome(await client.call_tool("a", "book", {"who": "cy"})) == "unknown_outcome"


async def test_the_reference_server_asks_over_stdio(system, unhurried):
    client = await start(system, published("everything"))
    await client.list_prompts("a", "s")
    runs = await asyncio.gather(*(client.call_tool("a", "trigger-elicitation-request") for _ in range(3)))
    for number, run in enumerate(runs):
        done = await client.answer(run.thread, run.waiting[0].id, result={"name": f"Guest {number}"}, wait=None)
        assert f"Name: Guest {number}" in done.output
