"""The pytest hooks that keep the suite quick."""

import gc
import os
from collections import Counter
from contextlib import ExitStack
from functools import cache, partial

import pytest

from tests.support.postgres_template import copying_clusters
from tests.support.scratch import temporary_files_in_memory
from tests.support.warm_starts import ForkServer

SLOW_FOLDERS = {"chaos", "console", "demo", "deploy", "scenarios", "simulation", "stack"}
YOUNG_OBJECTS = 100_000


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every process and Postgres cluster afresh")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.add_cleanup((exits := ExitStack()).close)
    exits.enter_context(temporary_files_in_memory())
    os.environ.setdefault("GOGC", "400")  # With a heap this small, NATS would collect its garbage all the time.
    config.addinivalue_line("markers", "cold: its processes and Postgres clusters start afresh, and are not copies")
    if hasattr(config, "workerinput") and os.getpgrp() != os.getpid():
        # Linux may share the CPU out by session, and each service has its own. In one session between them, the
        # workers would starve beside a busy stack.
        os.setsid()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now stays to the end, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """The same goes for what a file's tests have imported or cached."""
    yield
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    """With several workers, long files go first, so that none is left to finish one while the others idle."""
    if hasattr(config, "workerinput"):
        limits = Counter()
        for item in items:
            if mark := item.get_closest_marker("timeout"):
                limits[item.path] = max([limits[item.path], *mark.args])
        items.sort(key=lambda item: (-limits[item.path], item.path.parent.name not in SLOW_FOLDERS, item.path))


@cache
def _warm_means(config):
    own = config._tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(config, "workerinput") else own
    return ForkServer(shared).in_use, partial(copying_clusters, shared)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    is_cold = item.config.getoption("cold") or item.get_closest_marker("cold")
    with ExitStack() as exits:
        for means in () if is_cold else _warm_means(item.config):
            exits.enter_context(means())
        return (yield)
