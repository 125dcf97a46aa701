"""`make chaos`: refunds under real faults, then the time that a takeover takes. Exits with 1 if a promise is broken."""

import argparse
import secrets
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos import takeover
from tests.chaos.checks import CHECKS, report
from tests.chaos.faults import KINDS, TARGETS
from tests.chaos.storm import storm
from threadline.core.events import type_of
from threadline.store.log import decode_commit

RUNS_PER_ROUND = 250


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fixes the orders and the faults")
    parser.add_argument("--runs", type=int, default=1000, help="0 skips the faults")
    parser.add_argument("--kills", type=int, default=5, help="takeovers to time; 0 skips them")
    parser.add_argument("--lie", action="store_true", help="declare the refund idempotent, to see a check fail")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    folder = Path(tempfile.mkdtemp(prefix="threadline-chaos-"))
    print(f"Seed {options.seed}. Data and logs are in {folder}, and stay there after a failure.")
    held = []
    if options.runs > 0:
        held.append(run_storm(folder / "storm", options))
    if options.kills > 0:
        held.append(time_takeovers(folder / "takeover", options))
    if not all(held):
        sys.exit(f"\nFAILED. For the same orders and faults, add --seed {options.seed}.")
    shutil.rmtree(folder)


def run_storm(folder, options):
    began, rounds = time.monotonic(), max(1, options.runs // RUNS_PER_ROUND)
    env = {"SHOP_LIES": "yes" if options.lie else ""}
    evidence, faults, counts = storm(
        folder, seed=options.seed, runs=options.runs, rounds=rounds, lease=takeover.LEASE, env=env
    )
    print(f"\n{options.runs} runs and {faults.total()} faults in {time.monotonic() - began:.0f} s\n")
    print(f"{'':22}{''.join(f'{target:>10}' for target in TARGETS)}")
    for kind in KINDS:
        print(f"{kind:22}{''.join(f'{faults[kind, target]:10}' for target in TARGETS)}")
    print()
    for what, count in (tally(evidence) | dict(sorted(counts.items()))).items():
        print(f"{count:6}  {what}")
    print()
    return report(CHECKS, evidence)


def tally(evidence):
    events = Counter(map(type_of, evidence.events))
    return {
        **Counter(f"runs {run.status}" for run in evidence.runs.values()),
        "threads": len({order.thread for order in evidence.orders}),
        "runs over HTTP": sum(order.over_http for order in evidence.orders),
        "refunds approved": sum(order.approve is True for order in evidence.orders),
        "refunds denied": sum(order.approve is False for order in evidence.orders),
        "ledger rows": evidence.ledger.total(),
        "commits": len(evidence.log),
        "takeovers": sum(decode_commit(data).claims > 0 for _, _, data in evidence.log),
        "attempts lost": events["step.lost"],
        "results that came late": events["step.reported_late"],
    }


def time_takeovers(folder, options):
    delays = takeover.measure(folder, seed=options.seed, kills=options.kills)
    if not delays:
        print("\nFAILED  no killed worker held a run, so no takeover was timed")
        return False
    is_in_time = max(delays) <= takeover.LIMIT
    print(
        f"\n{'ok' if is_in_time else 'FAILED':>6}  a killed worker's runs go on within {takeover.LIMIT:g} s: "
        f"worst {max(delays):.2f} s, median {statistics.median(delays):.2f} s, "
        f"over {len(delays)} runs and {options.kills} kills"
    )
    return is_in_time


if __name__ == "__main__":
    main()
