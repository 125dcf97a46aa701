"""The pytest plugin, as a user's own suite gets it from the installed package."""

import subprocess
import sys


def pytest_on(folder, source):
    """With -P the current folder is not on the path, as when the command `pytest` is run."""
    (folder / "tests").mkdir(exist_ok=True)
    (folder / "tests/test_mine.py").write_text(source)
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-W", "error", "-p", "no:asyncio"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def test_the_fixture_needs_no_import_warns_of_nothing_and_finds_the_app_above(tmp_path):
    (tmp_path / "threadline.yaml").touch()
    (tmp_path / "app.py").write_text("from threadline import Agent, App\napp = App(Agent('a'))")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/conftest.py").write_text("import app")
    source = """
from app import app

def test_it(threadline_app):
    assert threadline_app(app, model=["Hello."]).client.run("a", "Hi").output == "Hello."
"""
    assert "\n1 passed in" in pytest_on(tmp_path, source)


def test_another_kind_of_project_loads_none_of_the_kit_and_keeps_its_path(tmp_path):
    (tmp_path / "app.py").touch()
    source = """
import os
import sys

def test_it():
    assert os.getcwd() not in sys.path
    assert {name for name in sys.modules if "threadline" in name} == {"threadline_testing", "threadline_testing.plugin"}
"""
    assert "\n1 passed in" in pytest_on(tmp_path, source)
