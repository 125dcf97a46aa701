"""From a seed to a verdict."""

import asyncio
import gc
import sys
from contextlib import contextmanager
from unittest.mock import patch

import structlog

from tests.simulation.checks import check
from tests.simulation.machine import CURRENT, Machine
from tests.simulation.world import World
from threadline_agent.programs import Program
from threadline_projector import projection


@contextmanager
def _logs_to(errors):
    """An exception that a live process logs is a bug, even if the system gets over it."""

    def keep(_logger, _level, entry):
        process = CURRENT.get()
        if (error := entry.get("exc_info")) and not (process and process.is_dead):
            errors.append(sys.exception() if error is True else error)
        raise structlog.DropEvent

    before = structlog.get_config()
    structlog.configure(processors=[keep], cache_logger_on_first_use=False)
    try:
        yield
    finally:
        structlog.configure(**before)


def _evicting(world):
    def keep(program, address, replay):
        real(program, address, replay)
        if address in program._suspended and world.chance.random() < world.evictions:
            world.tally["evictions"] += 1
            program._forget(address).close()

    real = Program._keep
    return patch.object(Program, "_keep", keep)


def spare_the_collector():
    """For a process that plays many seeds. A world lives as long as its story, and is then garbage as a whole."""
    gc.freeze()
    gc.set_threshold(200_000)


def play(seed):
    """Gives the world as the story left it."""

    async def story():
        world = World(seed)
        with _logs_to(world.errors), _evicting(world):
            asyncio.get_running_loop().set_exception_handler(lambda _, context: world.errors.append(_cause(context)))
            try:
                await world.play()
            finally:
                await world.end()
        return world

    # Polling ten times a virtual second would be most of the simulation's work, and would show nothing new.
    with patch.multiple(projection, PAUSE_SECONDS=2, CHECK_SECONDS=20), asyncio.Runner(loop_factory=Machine) as runner:
        return runner.run(story())


def _cause(context):
    return context.get("exception") or RuntimeError(context["message"])


def simulate(seed):
    """Gives a count of what happened, or raises with the way to replay it."""
    try:
        check(world := play(seed))
    except Exception as error:
        error.add_note(f"Replay it with: make simulate ARGS='--seed {seed}'")
        raise
    return world.tally
