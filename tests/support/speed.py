"""The pytest hooks that keep the suite quick."""

import gc
from contextlib import nullcontext

import pytest

from tests.support.warm_starts import ForkServer

FORK_SERVER = ForkServer()


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every process afresh, with no fork server")


def pytest_configure(config):
    config.addinivalue_line("markers", "cold: its processes start afresh, and are not forked from a warm one")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now stays to the end, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    is_cold = item.config.getoption("cold") or item.get_closest_marker("cold")
    with nullcontext() if is_cold else FORK_SERVER.in_use():
        return (yield)
