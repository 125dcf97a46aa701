import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import get_args

import pytest

from tests.simulation.running import simulate, spare_the_collector
from threadline.core.steps import Hook

FINGERPRINT = """
import hashlib
from tests.simulation.running import play
print(hashlib.sha256(repr([play(seed).server.history for seed in range(10)]).encode()).hexdigest())
"""


@pytest.mark.timeout(400)
def test_every_promise_holds_on_three_hundred_seeds_which_reach_every_fault_and_remedy():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), spare_the_collector) as pool:
        tally = sum(pool.map(simulate, range(300), chunksize=10), Counter())
    faults = {"crash", "pause", "drain", "partition", "outage", "redelivery", "full store", "stale reads"}
    remedies = {"takeovers", "snapshots", "step.retried", "step.reported_late", "timer.fired", "command.rejected"}
    loop = {"history.compacted", "window.set", "state.conflicted", "step.supplied", "steer to_join", "steer to_answer"}
    loop |= {f"hook {phase}" for phase in get_args(Hook)} | {f"ask {kind}" for kind in ("question", "paused", "budget")}
    loop |= {f"failure {code}" for code in ("expired", "busy", "timeout", "blocked", "budget_exhausted")}
    trees = {f"step {kind}" for kind in ("agent", "generate", "function", "sleep", "signal", "value")}
    trees |= {f"relayed {kind}" for kind in ("approval", "question", "budget")}
    trees |= {"depth 3", "evictions", "thread.handed_off", "step.charged"}
    assert not (faults | remedies | loop | trees) - set(tally)


def test_a_seed_gives_the_same_story_in_another_process(pytestconfig):
    def fingerprint(hash_seed):
        env = {**os.environ, "PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", FINGERPRINT], env=env, cwd=pytestconfig.rootpath)

    assert fingerprint("1") == fingerprint("2")


def test_a_failure_says_how_to_replay_it(monkeypatch):
    monkeypatch.setattr("threadline_agent.owner.advance", lambda *_: None)
    with pytest.raises(AssertionError, match="make simulate ARGS='--seed 7'"):
        simulate(7)
