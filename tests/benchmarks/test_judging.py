"""The benchmark's own checks can fail, and its sums are right."""

import subprocess
import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import tables
from benchmarks.load import drive
from benchmarks.meters import cpu_seconds
from benchmarks.model import running_model
from benchmarks.plan import TINY
from benchmarks.report import Report, Score, Target
from benchmarks.scoring import System, take_turn
from benchmarks.task import Task, WrongResultError, answer_from, look_up


async def test_a_wrong_answer_stops_the_load():
    async def guess(prompt):
        return "42"

    with pytest.raises(WrongResultError, match="the run gave '42'"):
        await drive([guess], seconds=60)


def test_an_answer_with_a_step_dropped_or_doubled_is_wrong():
    task = Task(calls=2)
    first = look_up(task.key, task.size)
    second = look_up(first[:16], task.size)
    task.check(answer_from([first, second]))
    for results in ([first], [first, first, second], [second, first]):
        with pytest.raises(WrongResultError):
            task.check(answer_from(results))


async def test_a_system_that_never_calls_the_model_gets_no_score():
    async def pretend(in_flight, seconds):
        return [0.001]

    async def count():
        return 0

    with running_model() as model, pytest.raises(WrongResultError, match="made 0 model calls for 3 runs"):
        await take_turn(System("Idler", "usual", {}, pretend, count), model, TINY, Report())


def test_the_time_of_a_child_that_has_ended_is_counted():
    burn = "import time\nwhile time.process_time() < 0.5: pass"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {burn!r}]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", parent], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        spent = cpu_seconds(process.pid)
        process.communicate(b"\n")
    assert spent > 0.45


def test_each_target_is_set_by_the_peer_that_does_best_on_it():
    report = Report(
        scores=[
            Score("ours", "threadline", [200], [10], [5]),
            Score("busy", "hand-written", [100], [30], [20]),
            Score("prompt", "hand-written", [50], [8], [10]),
            Score("plain", "usual", [40], [1], [1]),
        ]
    )
    report.compare("ours")
    assert [(figure.name, figure.samples, figure.is_missed) for figure in report.figures] == [
        ("Runs/s, against busy", [2], False),
        ("Runs/s, against plain", [5], False),
        ("One run alone, against prompt", [1.25], True),
        ("CPU per run, against prompt", [0.5], True),
    ]


def test_a_ratio_is_taken_within_each_round():
    slowing = [
        Score("ours", "threadline", [200, 100, 100], [1] * 3, [1] * 3),
        Score("peer", "usual", [40, 20, 25], [1] * 3, [1] * 3),
    ]
    report = Report(scores=slowing)
    report.compare("ours")
    assert report.figures[0].samples == [5, 5, 4]


async def meets(plan, report):
    report.add("Delay", "ms", [1, 4, 90], Target("under", 5))


async def misses(plan, report):
    report.add("Delay", "ms", [1, 5, 6], Target("under", 5))


async def errs(plan, report):
    Task().check("42")


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks read /proc.")
@pytest.mark.parametrize(("measure", "code", "shown"), [(meets, 0, "met"), (misses, 1, "MISSED"), (errs, 1, "'42'")])
def test_the_exit_code_tells_of_a_miss_or_a_wrong_answer(measure, code, shown, monkeypatch, capsys):
    monkeypatch.setattr(command, "MEASURES", {"only": measure})
    monkeypatch.setattr(command, "prepare_process", lambda: None)
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    assert command.main() == code
    assert shown in capsys.readouterr().out


def test_new_figures_replace_the_manuals_old_ones_and_nothing_else():
    page = command.PAGE.read_text()
    updated = tables.with_figures(page, [tables.Table("New", ["A", "B"], [["1", "2"]])])
    before, after = page.split(tables.BEGIN)[0], page.split(tables.END)[1]
    assert updated == f"{before}{tables.BEGIN}\n\n### New\n\n| A | B |\n|---|---|\n| 1 | 2 |\n\n{tables.END}{after}"
