"""The short form of `make chaos`, and proof that each of its checks can fail."""

import os
import secrets
from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from tests.chaos import checks
from tests.chaos.faults import KINDS, TARGETS
from tests.chaos.storm import storm
from threadline.core.events import RunQueued

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    seed = int(os.environ.get("CHAOS_SEED") or secrets.randbelow(10**6))
    print(f"CHAOS_SEED={seed} gives these orders and faults again.")
    return storm(tmp_path_factory.mktemp("storm"), seed=seed, runs=80, rounds=1, lease=1, replicas={"agent": 2})


def test_every_promise_holds_while_every_process_is_killed_and_paused(outcome):
    assert checks.breaches(outcome.evidence) == {}
    assert set(outcome.faults) == {(kind, target) for kind in KINDS for target in TARGETS}


def without(mapping, key):
    return {each: value for each, value in mapping.items() if each != key}


def with_run(evidence, order, **changes):
    return {"runs": evidence.runs | {order.id: structs.replace(evidence.runs[order.id], **changes)}}


def queuing(evidence):
    return [event for event in evidence.events if isinstance(event, RunQueued)]


DAMAGE = {
    checks.every_run_is_accepted_and_ends: [
        lambda evidence, paid: {"accepted": [order for order in evidence.accepted if order != paid]},
        lambda evidence, paid: {"runs": without(evidence.runs, paid.id)},
        lambda evidence, paid: with_run(evidence, paid, status="running"),
        lambda evidence, paid: with_run(evidence, paid, status="cancelled"),
    ],
    checks.runs_are_queued_once_and_in_order: [
        lambda evidence, paid: {"events": evidence.events + queuing(evidence)[:1]},
        lambda evidence, paid: {"events": queuing(evidence)[::-1]},
    ],
    checks.customers_saw_what_the_log_says: [lambda evidence, paid: with_run(evidence, paid, output="Other.")],
    checks.no_refund_is_doubled: [lambda evidence, paid: {"ledger": evidence.ledger + Counter([paid.id])}],
    checks.every_completed_refund_has_its_row: [
        lambda evidence, paid: {"ledger": evidence.ledger - Counter([paid.id])},
        lambda evidence, paid: with_run(evidence, paid, output="Refunded another order."),
    ],
    checks.no_denied_refund_is_paid: [lambda evidence, paid: {"orders": [paid._replace(approve=False)]}],
    checks.postgres_has_every_commit_byte_for_byte: [
        lambda evidence, paid: {"commit_rows": evidence.commit_rows[:-1]},
        lambda evidence, paid: {"commit_rows": [(*row[:2], row[2] + b" ") for row in evidence.commit_rows]},
    ],
    checks.postgres_has_the_runs_of_the_fold: [
        lambda evidence, paid: {"run_rows": without(evidence.run_rows, paid.id)},
        lambda evidence, paid: with_run(evidence, paid, status="failed"),
    ],
    checks.the_inbox_drains: [lambda evidence, paid: {"inbox": ["a command"]}],
    checks.no_process_fails_by_itself: [
        lambda evidence, paid: {"output": [("stack", "llm exited with code 1. Restarting it.")]},
        lambda evidence, paid: {"output": [("agent", "    Traceback (most recent call last):")]},
    ],
}


@pytest.mark.parametrize("check", checks.CHECKS)
def test_a_check_fails_on_damaged_evidence(outcome, check):
    evidence = outcome.evidence
    paid = next(each for each in evidence.orders if each.id in evidence.ledger and evidence.runs[each.id].output)
    for damage in DAMAGE[check]:
        assert check in checks.breaches(replace(evidence, **damage(evidence, paid)))
