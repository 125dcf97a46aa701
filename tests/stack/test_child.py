import signal
import subprocess
import sys

import psutil
import pytest

from threadline_cli.stack.child import Child
from threadline_cli.stack.reaper import Census, Family, is_alive
from threadline_cli.stack.waiting import wait_until

# Deaf to SIGTERM, with one child in its process group and one in a session of its own, as an MCP server is.
STUBBORN = """
import os, signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
children = [subprocess.Popen(["sleep", "600"], start_new_session=apart) for apart in (False, True)]
print(os.getpid(), *(child.pid for child in children), flush=True)
signal.pause()
"""
STARTER = f"""
import signal, subprocess, sys
from threadline_cli.stack.child import Child
child = Child([sys.executable, "-c", {STUBBORN!r}], stdout=subprocess.PIPE)
print(child.output.readline().decode(), flush=True)
signal.pause()
"""


def family_named_on(output):
    family = [psutil.Process(int(pid)) for pid in output.readline().split()]
    assert len(family) == 3
    return family


@pytest.mark.parametrize("end", [Child.kill, lambda child: child.stop(grace=0.1)], ids=["kill", "stop"])
def test_a_childs_own_children_end_with_it(end):
    child = Child([sys.executable, "-c", STUBBORN], stdout=subprocess.PIPE)
    family = family_named_on(child.output)
    end(child)
    assert child.exit_code == -signal.SIGKILL
    assert wait_until(lambda: not any(map(is_alive, family)), 30)


def test_nothing_outlives_a_starter_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", STARTER], stdout=subprocess.PIPE) as starter:
        family = family_named_on(starter.stdout)
        starter.kill()
    assert wait_until(lambda: not any(map(is_alive, family)), 30)


def test_the_census_finds_those_born_since_it_last_looked_and_no_stranger():
    census = Census()
    census.scan([])
    child = Child([sys.executable, "-c", STUBBORN], stdout=subprocess.PIPE)
    head, *descendants = family_named_on(child.output)
    census.scan([family := Family(head, signal.SIGTERM)])
    child.kill()
    assert family.descendants == set(descendants)
