"""The benchmark at tiny sizes, on real processes and without the peers. No time is asserted."""

import json
import os
import subprocess
import sys
import uuid

import psutil
import pytest

from benchmarks.__main__ import MEASURES
from benchmarks.measures.peers import PEERS
from benchmarks.model import ROOT
from threadline_cli.stack.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks read /proc.")


def bench(*arguments, **env):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True, timeout=880)


def marked(mark):
    return [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get("MARK") == mark]


@pytest.mark.timeout(900)
def test_every_measure_of_threadline_checks_out_and_leaves_nothing_behind(tmp_path):
    mark, results, scratch = uuid.uuid4().hex, tmp_path / "results.json", tmp_path / "scratch"
    scratch.mkdir()
    ours = [name for name in MEASURES if name not in PEERS]

    # A stack that heeded this address would fail to start.
    env = {"MARK": mark, "TMPDIR": str(scratch), "THREADLINE_NATS_URL": "not a server"}
    done = bench("--tiny", "--json", results, "--only", *ours, **env)

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(results.read_text())
    assert report["failures"] == []
    assert len(report["scores"]) == 3
    for score in report["scores"]:
        assert {"agent", "llm", "tools", "projector", "nats", "postgres", "provider"} < set(score["cpu_ms_by_process"])
    assert all(figure["name"] in done.stdout for figure in report["figures"])
    assert wait_until(lambda: not marked(mark), 10)
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--only", "nothing"], ["--repeats", "0"], ["--tiny", "--update-docs"]])
def test_a_mistaken_argument_is_refused_before_anything_starts(arguments):
    done = bench(*arguments)
    assert done.returncode == 2
    assert arguments[0] in done.stderr.splitlines()[-1]
