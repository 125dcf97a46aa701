"""The far end of warm_starts.py: imports everything once, then forks for each order on its standard input."""

import atexit
import ctypes
import gc
import importlib
import io
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import threading
from pathlib import Path

SERVICES = ("agent", "llm", "tools", "memory", "projector", "gateway")
PACKAGES = ("threadline", *(f"threadline_{name}" for name in SERVICES))
# Not all of threadline_cli, which looks at the terminal as it is imported.
MODULES = ("threadline_cli.main", "mcp.server.mcpserver", "rich.live", "rich.markdown", "rich.table")

warm_starts = runpy.run_path(str(Path(__file__).with_name("warm_starts.py")))


def import_everything():
    gc.disable()
    importlib.import_module("threadline_cli.lean_import").import_nats()
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name != "threadline.testing":
                importlib.import_module(module.name)
    for name in MODULES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    assert threading.active_count() == 1, "An import started a thread, which a fork would not have."


def await_order():
    """Returns only in a fork, once that has become what was ordered."""
    with socket.socket(fileno=os.dup(0)) as channel:
        channel.send(b"ready")
        while True:
            order, streams, _, _ = socket.recv_fds(channel, warm_starts["MAX_ORDER_BYTES"], 3)
            if not order:
                os._exit(0)
            reader, writer = os.pipe()
            if (middle := os.fork()) == 0:
                if os.fork():
                    os._exit(0)
                become(order := json.loads(order), streams)
                os.write(writer, b"%d" % os.getpid())
                os.close(reader)
                os.close(writer)
                return order
            for descriptor in (writer, *streams):
                os.close(descriptor)
            os.waitpid(middle, 0)
            channel.send(os.read(reader, 32))
            os.close(reader)


def become(order, streams):
    if not Path(order["network"]).samefile("/proc/self/ns/net"):
        with Path(order["network"]).open("rb") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
    if order["session"]:
        os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(order["cwd"])
    os.environ.clear()
    os.environ.update(order["env"])
    sys.modules["tempfile"].tempdir = None
    first = [*order["path"], *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path[:0] = [str(Path(each).absolute()) for each in first]
    for number, (name, given) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(given, number)
        os.close(given)
        vars(sys)[name] = vars(sys)[f"__{name}__"] = reopen(number, vars(sys)[name])


def reopen(number, old):
    """A standard stream, buffered as Python would have it."""
    is_direct = number > 0 and bool(os.environ.get("PYTHONUNBUFFERED"))
    binary = open(number, "wb" if number else "rb", buffering=0 if is_direct else -1, closefd=False)  # noqa: SIM115
    by_line = not is_direct and (number == 2 or binary.isatty())
    return io.TextIOWrapper(binary, old.encoding, old.errors, "\n", line_buffering=by_line, write_through=is_direct)


def run(order):
    sys.argv = [order.get("script", "-m"), *order["arguments"]]
    if "script" in order:
        runpy.run_path(order["script"], run_name="__main__")
    elif order["module"] == "threadline_cli" and order["arguments"][:1] != ["dev"]:
        runpy.run_module(order["module"], run_name="__main__", alter_sys=True)
    else:
        with warm_starts["ForkServer"]().in_use():  # It starts stacks of its own.
            runpy.run_module(order["module"], run_name="__main__", alter_sys=True)


def leave(code):
    """As Python does, but without freeing every object, which would copy each page that the fork shares."""
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    os._exit(code)


if __name__ == "__main__":
    import_everything()
    try:
        run(await_order())
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        leave(ending.code)
    leave(0)
