"""`make simulate`: many seeds on every core, or one seed with its log."""

import argparse
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.checks import check
from tests.simulation.running import play, simulate, spare_the_collector
from tests.simulation.world import SUBJECTS
from threadline.store.log import decode_commit

MAX_SHOWN = 20


def attempt(seed):
    try:
        return simulate(seed)
    except Exception as error:
        return "".join(traceback.format_exception_only(error))[-600:]


def replay(seed):
    world = play(seed)
    for stored in world.server.history.get(SUBJECTS.LOG, ()):
        commit = decode_commit(stored.data)
        header = f"cursor={commit.cursor} lease={commit.lease} claims={commit.claims}"
        print(f"{commit.at % 10_000:8.3f} {stored.subject.rpartition('.')[2]} #{commit.number} {header}")
        for event in commit.events:
            print(f"{'':12}{str(event)[:170]}")
    print(dict(world.tally))
    check(world)


def main():
    parser = argparse.ArgumentParser(prog="make simulate ARGS=...", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--jobs", type=int, help="how many processes")
    options = parser.parse_args()
    if options.seed is not None:
        return replay(options.seed)

    began, tally, failures = time.monotonic(), Counter(), 0
    with ProcessPoolExecutor(options.jobs, initializer=spare_the_collector) as pool:
        for outcome in pool.map(attempt, range(options.first, options.first + options.seeds), chunksize=20):
            if isinstance(outcome, Counter):
                tally += outcome
            elif (failures := failures + 1) <= MAX_SHOWN:
                print(outcome, flush=True)
    for name, count in sorted(tally.items()):
        print(f"{count:>10,}  {name}")
    print(f"{failures} of {options.seeds:,} seeds failed, in {time.monotonic() - began:.0f} s.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
