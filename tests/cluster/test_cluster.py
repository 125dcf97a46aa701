"""The short form of `make cluster`. One cluster serves every test, and its streams begin on one server."""

import asyncio
import secrets
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

import threadline
from tests.chaos.checks import breaches
from tests.cluster import checks, faults
from tests.cluster.trial import cluster, trial_of
from threadline.core.events import PromptSet

pytestmark = pytest.mark.timeout(500)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as shop:
        return asyncio.run(story(shop))


async def story(shop):
    nodes = shop.stack.nodes
    async with threadline.connect(nodes.url("agent")) as client:
        store = client.store
        await store.declare()
        await store.tickets.take("early", 1, "me")
        before = await asyncio.to_thread(nodes.groups)
        async with trial_of(shop, secrets.randbelow(10**6)) as trial:
            await store.declare()
            await store.replicate(1)
            # The second of each pair reaches the leader while the first is on its way to the other servers.
            takes = await asyncio.gather(*(store.tickets.take(f"twice{n // 2}", 1, "me") for n in range(40)))
            await trial.suffer(faults.cut_off_the_log_leader)
            await trial.suffer(faults.roll_to_new_code)
            return SimpleNamespace(
                evidence=await trial.evidence(),
                before=before,
                after=await asyncio.to_thread(nodes.groups),
                takes=takes,
                keeps_early_ticket=not await store.tickets.take("early", 1, "another"),
            )


def test_every_promise_holds_while_the_leader_is_cut_off_and_the_code_is_replaced(outcome):
    assert breaches(outcome.evidence, checks.CHECKS) == {}
    prompts = {event.prompt.instruction for event in outcome.evidence.events if isinstance(event, PromptSet)}
    assert prompts == {"Refund what is asked.", "Refund at once."}


def test_streams_and_consumers_gain_replicas_and_a_process_without_the_setting_takes_none_away(outcome):
    assert {len(group.get("replicas", ())) for group in outcome.before.values()} == {0}
    assert {len(group["replicas"]) for group in outcome.after.values()} == {2}
    assert any(name.startswith("support") for name in outcome.after)
    assert outcome.keeps_early_ticket


def test_a_write_that_is_repeated_while_it_is_under_way_is_not_taken_for_a_rivals(outcome):
    assert all(outcome.takes)


def test_the_clusters_own_checks_fail_on_damaged_evidence(outcome):
    evidence = outcome.evidence
    id, run = next(iter(evidence.runs.items()))
    damaged = replace(
        evidence,
        runs={id: structs.replace(run, status="failed")},
        output=[("projector-0", "2026-01-01T00:00:00Z error   The log has been replaced.")],
    )
    assert {checks.no_run_fails, checks.no_service_logs_an_error} <= set(breaches(damaged, checks.CHECKS))
