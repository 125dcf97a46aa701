"""Whatever is published to an inbox is applied or rejected, and blocks nothing."""

import pytest

from tests.support.waiting import until
from threadline import Agent
from threadline.core.thread import Address

START = b'{"type": "start", "input": "Hi"}'


@pytest.mark.parametrize(
    ("subject", "data", "code", "reason"),
    [
        ("a.t.command", b"not json", "invalid", "malformed"),
        ("a.t.command", b'{"type": "alarm", "run": "r", "step": "1", "due": 1}', "invalid", "'alarm'"),
        ("a.t.command", b'{"blob": {"digest": "* >", "size": 1}}', "invalid", "missing"),
        ("a.t.command", b'{"type": "cancel", "run": "other"}', "not_found", "no run 'other'"),
        ("a.t.start", START, "invalid", "'.command'"),
        ("a.%74.command", START, "invalid", ".inbox.default.a.t.command."),
        ("%61.t.command", START, "invalid", ".inbox.default.a.t.command."),
        ("b.t.command", START, "conflict", "belongs to the agent 'a'"),
        ("c.t.command", START, "not_found", "The agents are: a, b."),
    ],
)
async def test_a_bad_command_gets_one_rejection_that_its_sender_can_read(system, subject, data, code, reason):
    await system.start(Agent("a"), Agent("b"), lease=1)
    await system.add("agent")
    await system.client.run("a", "First", thread="t")
    store = system.store
    sequence = await store.bus.append(f"{store.subjects.namespace}.inbox.default.{subject}", data)

    async def is_inbox_empty():
        return await store.bus.last(store.subjects.INBOX, store.subjects.every_inbox) is None

    await until(is_inbox_empty)
    (rejection,) = [event for event in await system.events("t") if hasattr(event, "sequence")]
    assert (rejection.sequence, rejection.error.code) == (sequence, code)
    assert reason in rejection.error.message
    assert (await system.client.run("a", "Next", thread="t")).status == "completed"


async def test_a_command_to_an_unknown_agent_leaves_the_thread_free_for_a_known_one(system):
    await system.start(Agent("a"))
    address = Address("default", "t")
    await system.store.bus.append(system.store.subjects.inbox(address, "typo", "command"), START)
    await until(lambda: system.store.log.head(address))
    assert (await system.client.run("a", "Hi", thread="t")).status == "completed"


async def test_a_thread_in_a_newer_format_is_left_for_a_newer_worker(system):
    await system.start(Agent("a"), slots=1)
    store, address = system.store, Address("default", "t")
    await store.bus.append(store.subjects.log(address), b'{"format": 99}')
    sequence = await store.bus.append(store.subjects.inbox(address, "a", "command"), START)
    assert (await system.client.run("a", "Hi")).status == "completed"
    assert await store.inbox.holds(sequence)
    assert (await store.bus.last(store.subjects.LOG, store.subjects.log(address))).sequence == 1


async def test_junk_sent_to_one_agent_does_not_make_a_new_thread_its_own(system):
    await system.start(Agent("a"), Agent("b"))
    address = Address("default", "t")
    await system.store.bus.append(system.store.subjects.inbox(address, "b", "command"), b"junk")
    await until(lambda: system.store.log.head(address))
    assert (await system.client.run("a", "Hi", thread="t")).status == "completed"


async def test_a_command_left_for_an_unknown_agent_is_in_nobodys_way(system):
    await system.start(Agent("a"))
    await system.stop("agent")
    await system.store.bus.append(system.store.subjects.inbox(Address("default", "t"), "typo", "command"), START)
    await system.add("agent")
    assert (await system.client.run("a", "Hi", thread="t")).status == "completed"


async def test_a_subject_that_is_not_utf8_is_rejected_and_blocks_nothing(system, namespace):
    await system.start(Agent("a"))
    subject = f"{namespace}.inbox.default.a.caf\xe9.command".encode("latin-1")
    await system.store.bus._nats._send_command(b"PUB %s %d\r\n%s\r\n" % (subject, len(START), START))
    assert (await system.client.run("a", "Hi")).status == "completed"
    await until(lambda: system.store.log.head(Address("default", "caf\ufffd")))


async def test_after_the_inbox_is_lost_new_commands_do_not_pass_for_applied_ones(system):
    await system.start(Agent("a"))
    await system.client.run("a", "One", thread="t")
    await system.stop("agent")
    await system.store.bus.request(f"$JS.API.STREAM.DELETE.{system.store.subjects.INBOX}", b"", 10)
    await system.add("agent")
    assert (await system.client.run("a", "Two", thread="t")).status == "completed"
