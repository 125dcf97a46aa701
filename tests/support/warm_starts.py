"""Starts Python programs by forking a process that has imported them, since importing is most of what they cost.

`subprocess.Popen` stays the way to start one. What it gives is still a real child, with its own environment, folder,
session, network and pipes, which can be signalled and waited for. But nothing is imported on demand, and its command
line in /proc ends in empty words. A test to which that matters is marked `cold`, and `--cold` marks all.
"""

import ctypes
import inspect
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

REPOSITORY = Path(__file__).parents[2]
MODULES = ("threadline_cli", "benchmarks", "benchmarks.provider", "examples.demo")
SCRIPT = str(Path(sys.executable).with_name("threadline"))
TIME_SERVER = str(Path(sys.executable).with_name("mcp-server-time"))
MAX_ORDER_BYTES = 64 * 1024
PR_SET_CHILD_SUBREAPER = 36

_start_cold = subprocess.Popen._execute_child
_PIPE_ENDS = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_UNSUPPORTED = ("executable", "preexec_fn", "pass_fds", "shell", "uid", "gid", "gids")


class ForkServer:
    """The near end of fork_server.py. That starts with the first order, and ends when this process does."""

    def __init__(self, shared=None, channel=None):
        """`shared` is a folder for all the processes of one test run. `channel` leads to a server that runs already."""
        self._shared = shared
        self._env = dict(os.environ)
        self._lock = threading.Lock()
        self._channel = channel

    @contextmanager
    def in_use(self):
        def execute_child(popen, *arguments):
            wanted = inspect.signature(_start_cold).bind(popen, *arguments).arguments
            if not (order := self._order_for(wanted)):
                return _start_cold(popen, *arguments)
            streams = [wanted[end] for end in ("p2cread", "c2pwrite", "errwrite")]
            popen.pid = self._fork(order, [own if given == -1 else given for own, given in enumerate(streams)])
            popen._child_created = True
            return popen._close_pipe_fds(*(wanted[end] for end in _PIPE_ENDS))

        with patch.object(
            subprocess.Popen, "_execute_child", execute_child if sys.platform == "linux" else _start_cold
        ):
            yield

    def _order_for(self, wanted):
        """None unless a fork can stand in for it."""
        if any(wanted[name] for name in _UNSUPPORTED) or not isinstance(wanted["args"], list | tuple):
            return None
        env = {
            name: os.fsdecode(value) for name, value in (os.environ if wanted["env"] is None else wanted["env"]).items()
        }
        folder = Path(wanted["cwd"] or "").absolute()
        command = [os.fsdecode(word) for word in wanted["args"]]
        program = _program(command, env)
        if not program or not folder.is_dir() or not _read_at_start(env) <= _read_at_start(self._env):
            return None
        network = f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"
        place = {"env": env, "cwd": str(folder), "session": wanted["start_new_session"], "network": network}
        order = json.dumps(program | place | {"command": command, "starts_others": _starts_others(program)})
        return order.encode() if len(order) <= MAX_ORDER_BYTES else None

    def _fork(self, order, streams):
        with self._lock:
            self._channel = self._channel or self._start()
            # The server forks twice and lets the middle process go, so the orphan falls to this one.
            with _adopting():
                socket.send_fds(self._channel, [order], streams)
                if not (pid := self._channel.recv(32)):
                    raise RuntimeError("The fork server has died. Run with --cold to do without it.")
                return int(pid)

    def _start(self):
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far:
            room = " " * MAX_ORDER_BYTES  # For each fork to write its own command line and environment in.
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), self._shared, room]
            env = {name: value for name, value in self._env.items() if name != "PYTHONPATH"} | {"ROOM": room}
            self._process = subprocess.Popen(
                command, stdin=far, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env, start_new_session=True
            )
        if not near.recv(32):
            raise RuntimeError(f"The fork server did not start:\n{self._process.communicate()[0].decode()}")
        return near


def _program(command, env):
    """What to run, if this is one of `MODULES`, an MCP server in Python, or a script that is named after `--`."""
    match command:
        case ["threadline", *arguments] if shutil.which("threadline", path=env.get("PATH", "")) == SCRIPT:
            return {"module": "threadline_cli", "arguments": arguments, "path": []}
        case [sys.executable, "-m", module, *arguments] if module in MODULES:
            return {"module": module, "arguments": arguments, "path": ["."]}
        case [sys.executable, "-P", "-m", module, *arguments] if module in MODULES:
            return {"module": module, "arguments": arguments, "path": []}
        case [sys.executable, "-I", "-S", _tether, _parent, sys.executable, script, *arguments] if (
            Path(script).is_relative_to(REPOSITORY) and Path(script).is_file()
        ):
            return {"script": script, "arguments": arguments, "path": [str(Path(script).parent)]}
        case [sys.executable, "-I", "-S", _tether, _parent, name, *arguments] if (
            shutil.which(name, path=env.get("PATH", "")) == TIME_SERVER
        ):
            return {"script": TIME_SERVER, "arguments": arguments, "path": []}
        case [sys.executable, "--", script, *arguments]:
            return {"script": script, "arguments": arguments, "path": [str(Path(script).parent)]}
    return None


def _starts_others(program):
    match program:
        case {"module": "threadline_cli", "arguments": arguments}:
            return arguments[:1] in (["dev"], ["check"])
        case {"script": script}:
            return "LocalStack" in Path(script).read_text()
    return program["module"] in ("benchmarks", "examples.demo")


def _read_at_start(env):
    """The variables that it is too late to set in a fork."""
    early = {name for name in env if name.startswith(("PYTHON", "LC_")) or name in ("LANG", "TZ")}
    return {(name, env[name]) for name in early - {"PYTHONPATH", "PYTHONUNBUFFERED"}}


@contextmanager
def _adopting():
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
