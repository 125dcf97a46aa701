"""The faults. Each lasts until work has gone on in spite of it, and is then mended."""

import asyncio
from contextlib import contextmanager

from tests.chaos.shop import AGENT
from tests.cluster.deployment import REPLICAS, WORKERS
from tests.cluster.nodes import NODES
from tests.cluster.traffic import IN_A_ROW, PATIENCE, WORKFLOW
from tests.support.waiting import until


async def no_fault(trial):
    await trial.traffic.goes_on()


async def kill_the_log_leader(trial):
    await _kill(trial, await trial.leader("LOG"))


async def kill_the_timers_leader(trial):
    await _kill(trial, await trial.leader("TIMERS"))


async def cut_off_the_log_leader(trial):
    """From its peers only. It keeps its clients, and for a while answers them as the log's leader."""
    node = await trial.leader("LOG")
    with _cut(trial, [node], [peer for peer in NODES if peer != node]):
        await trial.traffic.goes_on()


async def cut_off_an_agent_worker(trial):
    with _cut(trial, [WORKERS["agent", 0]], NODES):
        await trial.traffic.goes_on()


async def cut_off_a_tools_worker(trial):
    """One that has just paid a refund, and cannot say so until it is back."""
    order = _alone(trial, agent=AGENT, tool="refund", approve=None, gate="paid")
    trial.traffic.send(order)
    mark = trial.shop.folder / "paid.pid"
    pid = int(await until(lambda: mark.exists() and mark.read_text(), PATIENCE))
    with _cut(trial, [trial.stack.host_of(pid)], NODES):
        trial.shop.open_gate("paid")
        await trial.traffic.goes_on()


async def roll_to_new_code(trial):
    """In the worst order: an agent worker first, so that it calls tools that no replica has yet."""
    traffic = trial.traffic
    for agent, tool in [(AGENT, "large_refund"), (AGENT, "manual_refund"), (WORKFLOW, "large_refund")]:
        traffic.send(order := _alone(trial, agent=agent, tool=tool, approve=True, dawdles=True))
        await until(lambda order=order: order.thread in traffic.customers.held_threads, PATIENCE)
    first, second = ([replica for replica in REPLICAS if replica[1] == number] for number in (0, 1))
    for wave in (first[:1], first[1:], second):
        await asyncio.gather(*(trial.stack.replace(replica, "new") for replica in wave))
        await trial.is_whole()
        await traffic.sent(IN_A_ROW)


async def _kill(trial, node):
    await asyncio.to_thread(trial.stack.nodes.kill, node)
    await trial.traffic.goes_on()
    trial.stack.nodes.start(node)


def _alone(trial, **fields):
    order = trial.traffic.draw()
    return order._replace(thread=f"thread-of-{order.id}", **fields)


@contextmanager
def _cut(trial, hosts, others):
    links = [(host, other) for host in hosts for other in others]
    for link in links:
        trial.stack.network.cut(*link)
    yield
    for link in links:
        trial.stack.network.mend(*link)


FAULTS = (
    no_fault,
    kill_the_log_leader,
    kill_the_timers_leader,
    cut_off_the_log_leader,
    cut_off_an_agent_worker,
    cut_off_a_tools_worker,
    roll_to_new_code,
)
