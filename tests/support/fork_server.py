"""The far end of warm_starts.py: imports everything once, then forks for each order on its standard input."""

import atexit
import ctypes
import gc
import io
import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

warm_starts = runpy.run_path(Path(__file__).with_name("warm_starts.py"))
PATH = sys.path.copy()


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
    show_in_proc(order["command"], [f"{name}={value}" for name, value in order["env"].items()])
    sys.modules["tempfile"].tempdir = None
    first = [*order["path"], *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path[:] = [*(str(Path(each).absolute()) for each in first), *PATH]
    for number, (name, given) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(given, number)
        os.close(given)
        vars(sys)[name] = vars(sys)[f"__{name}__"] = reopen(number, vars(sys)[name])


def show_in_proc(command, variables):
    """/proc reads both from where the kernel put the server's own, which were padded to leave room."""
    bounds = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:49])
    for words in (command, variables):
        start, end = next(bounds), next(bounds)
        text = b"\0".join(map(os.fsencode, words))
        assert len(text) < end - start
        ctypes.memmove(start, text.ljust(end - start, b"\0"), end - start)


def reopen(number, old):
    """A standard stream, buffered as Python would have it."""
    is_direct = number > 0 and bool(os.environ.get("PYTHONUNBUFFERED"))
    binary = open(number, "wb" if number else "rb", buffering=0 if is_direct else -1, closefd=False)  # noqa: SIM115
    by_line = not is_direct and (number == 2 or binary.isatty())
    return io.TextIOWrapper(binary, old.encoding, old.errors, "\n", line_buffering=by_line, write_through=is_direct)


def serve(renew):
    """Returns only in a fork, once that has run what was ordered."""
    order = await_order()
    renew()
    sys.argv = [order.get("script", "-m"), *order["arguments"]]
    with own_server(renew).in_use() if order["starts_others"] else nullcontext():
        if "script" in order:
            runpy.run_path(order["script"], run_name="__main__")
        else:
            runpy.run_module(order["module"], run_name="__main__", alter_sys=True)


def own_server(renew):
    """A process can adopt only its descendants, so it needs a server among them. That is a fork of it as it is now."""
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        os.setsid()
        os.dup2(far.fileno(), 0)
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
        near.close()
        far.close()
        serve(renew)
        sys.exit(0)
    far.close()
    assert near.recv(32)
    return warm_starts["ForkServer"](channel=near)


def leave(code):
    """As Python does, but without freeing every object, which would copy each page that the fork shares."""
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    os._exit(code)


if __name__ == "__main__":
    gc.disable()
    renew = runpy.run_path(Path(__file__).with_name("preloading.py"))["preload"](shared=sys.argv[1])
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    assert threading.active_count() == 1, "An import started a thread, which a fork would not have."
    try:
        serve(renew)
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            raise
        leave(ending.code or 0)
    leave(0)
