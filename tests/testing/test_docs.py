"""docs/testing.md, run as a user's own suite would be: the fixture comes from the installed plugin."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"


def pytest_on(folder, source):
    (folder / "test_mine.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "no:asyncio", "test_mine.py"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_the_samples_pass(tmp_path):
    source = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    assert f"\n{source.count('def test_')} passed in" in pytest_on(tmp_path, source)


def test_a_suite_that_does_not_use_the_fixture_loads_none_of_the_kit(tmp_path):
    source = """
import sys

def test_it():
    assert {name for name in sys.modules if "threadline" in name} == {"threadline_testing", "threadline_testing.plugin"}
"""
    assert "\n1 passed in" in pytest_on(tmp_path, source)
