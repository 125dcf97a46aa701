import re
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(__file__).with_name("typed.py")


def test_mypy_reports_exactly_the_compositions_that_are_wrong():
    command = [sys.executable, "-m", "mypy", SAMPLE]  # With no other option, so that it shares `make lint`'s cache.
    report = subprocess.run(command, cwd=SAMPLE.parents[2], capture_output=True, text=True)
    reported = {int(line) for line in re.findall(r"typed\.py:(\d+): error", report.stdout)}
    marked = {number for number, line in enumerate(SAMPLE.read_text().splitlines(), 1) if line.endswith("# wrong")}
    assert reported == marked, report.stdout + report.stderr
