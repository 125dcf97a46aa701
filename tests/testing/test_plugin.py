"""The pytest plugin, as a user's own suite gets it from the installed package."""

import subprocess
import sys


def pytest_on(folder, source):
    (folder / "test_mine.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "no:asyncio", "test_mine.py"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_the_fixture_needs_no_import_and_warns_of_nothing(tmp_path):
    source = """
from threadline import Agent

def test_it(threadline_app):
    assert threadline_app(Agent("a"), model=["Hello."]).client.run("a", "Hi").output == "Hello."
"""
    assert "\n1 passed in" in pytest_on(tmp_path, source)


def test_a_suite_that_does_not_use_the_fixture_loads_none_of_the_kit(tmp_path):
    source = """
import sys

def test_it():
    assert {name for name in sys.modules if "threadline" in name} == {"threadline_testing", "threadline_testing.plugin"}
"""
    assert "\n1 passed in" in pytest_on(tmp_path, source)
