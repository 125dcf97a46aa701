import asyncio
import json
import os
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.support.provider import calls, in_turn
from tests.support.waiting import until
from threadline import Agent
from threadline.calls import Call, Confirm, Probe
from threadline.client import Client
from threadline.core.steps import CallTool
from threadline.core.thread import Address
from threadline.core.values import encode

REPOSITORY = Path(__file__).parents[2]
THREAD = Address("acme", "a.b ü%~/*")


@pytest.fixture
def book(tmp_path):
    return tmp_path / "book.txt"


@pytest.fixture
async def service(store, nats_url, namespace, book):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, REPOSITORY / "examples/bus/guestbook.py", nats_url, book),
        env={**os.environ, "THREADLINE_NAMESPACE": namespace},
    )
    try:
        await until(Client(store).tools)
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def fitting(schema, data):
    message = json.loads(data)
    jsonschema.validate(message, json.loads((REPOSITORY / f"schemas/messages/{schema}.json").read_text()))
    return message


async def test_it_registers_serves_an_agent_and_withdraws(service, store, system, book):
    (listed,) = await Client(store).tools()
    assert listed.online
    assert [(tool.name, tool.idempotent) for tool in listed.tools] == [
        ("sign_guestbook", False),
        ("read_guestbook", True),
    ]
    fitting(
        "toolbox", (await store.bus.last(store.subjects.REGISTRY, store.subjects.registry("toolbox", "guestbook"))).data
    )

    script = in_turn(calls(("sign_guestbook", {"name": "Zoë"})), "Welcome.")
    await system.start(Agent("host", toolboxes=["guestbook"]), script=script, services=("llm", "agent"))
    assert (await system.client.run("host", "I am Zoë.")).output == "Welcome."
    as_a_parcel = await system.client.call_tool("host", "sign_guestbook", {"name": "x" * 700_000})
    assert as_a_parcel.error.code == "invalid_arguments"
    assert (await system.client.call_tool("host", "read_guestbook")).output == "Zoë\n"

    service.terminate()
    assert await service.wait() == 0
    assert await Client(store).tools() == []


async def test_it_acts_once_and_holds_its_result_until_that_is_safe(service, store, book):
    bus, subjects = store.bus, store.subjects

    def signing(name, lifetime=60):
        request = CallTool("guestbook", "sign_guestbook", {"name": name})
        return encode(Call(THREAD.tenant, THREAD.thread, "host", "r", name, 1, bus.now() + lifetime, request))

    async def probe(name):
        return await bus.request(subjects.holder(THREAD.key("r", name), 1), encode(Probe()), 30)

    async def is_let_go(name):
        """A probe that crosses the holder's leaving gets no answer at all, so it is not waited for long."""
        with bus.mailbox() as mailbox:
            await bus.publish(subjects.holder(THREAD.key("r", name), 1), encode(Probe()), mailbox.subject)
            reply = await mailbox.get(1)
        return reply is not None and reply.nobody

    async def all_are_let_go():
        return all([await is_let_go(name) for name in ("Ann", "Bob", "Taken", "Expired")])

    queue = subjects.tool_calls("guestbook")
    assert await store.tickets.take(THREAD.key("r", "Taken"), 1, "another replica")
    await bus.publish(queue, signing("Taken"))
    await bus.publish(queue, signing("Expired", lifetime=-1))
    await bus.request(queue, signing("Ann"), 30)
    await bus.publish(subjects.holder(THREAD.key("r", "Ann"), 1), encode(Confirm()))
    report = await bus.request(queue, signing("Bob"), 30)
    assert fitting("report", report)["result"]["parts"][0]["text"] == "Bob has signed."
    assert await probe("Bob") == report

    await until(all_are_let_go)
    assert [each.command.step async for each in store.inbox.pending(THREAD, "host", 0)] == ["Bob"]
    await bus.publish(queue, signing("Bob"))
    service.terminate()
    assert await service.wait() == 0
    assert book.read_text() == "Ann\nBob\n"
