"""`make cluster`: refunds on three NATS servers, under each fault in turn. Exits with 1 if a promise is broken."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

import structlog

from tests.chaos.checks import report
from tests.cluster.checks import CHECKS
from tests.cluster.faults import FAULTS
from tests.cluster.floods import behind_a_hot_thread, behind_another_tenant
from tests.cluster.trial import cluster, trial_of
from tests.cluster.upkeep import upkeep


def main():
    faults = {fault.__name__: fault for fault in FAULTS}
    parser = argparse.ArgumentParser(prog="python -m tests.cluster", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fixes the orders")
    parser.add_argument("--faults", nargs="*", choices=faults, default=list(faults), metavar="FAULT")
    parser.add_argument("--loopback", action="store_true", help="use relays even where namespaces are allowed")
    parser.add_argument("--lie", action="store_true", help="declare the refund idempotent, to see a check fail")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    folder = Path(tempfile.mkdtemp(prefix="threadline-cluster-"))
    print(f"Seed {options.seed}. Data and logs are in {folder}, and stay there after a failure.")
    structlog.configure(logger_factory=structlog.WriteLoggerFactory((folder / "customers.log").open("w")))
    with cluster(folder, on_loopback=options.loopback, env={"SHOP_LIES": "yes" if options.lie else ""}) as shop:
        print(f"Three NATS servers and two replicas of each service, on {shop.stack.network.name}.\n")
        held = asyncio.run(run(shop, options.seed, [faults[name] for name in options.faults]))
    if not held:
        sys.exit("\nFAILED.")
    shutil.rmtree(folder)


async def run(shop, seed, faults):
    async with trial_of(shop, seed) as trial:
        print(f"{'':28}{'lasted':>8}{'runs':>6}{'no run ended for':>18}{'slowest run':>13}{'unknown outcomes':>18}")
        for fault in faults:
            began = time.monotonic()
            runs, silence, slowest, unknown = await trial.suffer(fault)
            name, lasted = fault.__name__.replace("_", " "), time.monotonic() - began
            print(f"{name:28}{lasted:6.0f} s{runs:6}{silence:16.1f} s{slowest:11.1f} s{unknown:18}")
        print()
        held = [report(CHECKS, await trial.evidence())]

        troubles = [trouble async for trouble in upkeep(trial)]
        held.append(say(not troubles, "export, import, erase, rebuild and verify work, and leave three replicas"))
        for trouble in troubles:
            print(f"{'':10}{trouble}")
        for flood in (behind_a_hot_thread, behind_another_tenant):
            passing = await flood(trial)
            figures = f"ended in {passing.seconds:.1f} s, after {passing.ahead} of the {passing.flood} before it"
            held.append(say(passing.is_fair, f"a run {flood.__name__.replace('_', ' ')} {figures}"))
        return all(held)


def say(holds, promise):
    print(f"{'ok' if holds else 'FAILED':>6}  {promise}")
    return holds


if __name__ == "__main__":
    main()
