"""Starts `threadline`, `pytest` and samples by forking one process that has done the imports, which take seconds.

Each is still a process of its own, with its caller's arguments, folder, environment and standard streams.
"""

import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = ("threadline", "pytest", "sample")
MODULES = (
    "threadline_cli.main",
    "threadline_agent.service",
    "threadline_llm.service",
    "threadline_tools.service",
    "threadline.project",
    "psycopg",
    "pytest",
)
PACKAGES = ("threadline.client", "threadline.config", "threadline_cli.terminal", "threadline_cli.looking")
CALLER = """#!{python} -IS
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.connect({address!r})
socket.send_fds(server, [b"."], [0, 1, 2])
server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit((server.recv(1) or b"\\xff")[0])
"""


@contextmanager
def launcher(folder):
    """Puts the programs in `folder`."""
    address = str(folder / "socket")
    for name in PROGRAMS:
        (folder / name).write_text(CALLER.format(python=sys.executable, address=address))
        (folder / name).chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        server = subprocess.Popen(
            command, pass_fds=[listener.fileno()], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
    try:
        yield
    finally:
        server.kill()
        server.wait()


def _serve(listener):
    sys.path.append(str(Path(__file__).parents[2]))  # Each page's app.py ends in tests.docs.declared.
    for name in MODULES:
        importlib.import_module(name)
    for name in PACKAGES:
        for module in pkgutil.iter_modules(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        caller = listener.accept()[0]
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            code = _become(caller)
            sys.stdout.flush()
            sys.stderr.flush()
            caller.send(bytes([code]))
            os._exit(0)
        caller.close()


def _become(caller):
    for number, stream in enumerate(socket.recv_fds(caller, 1, 3)[1]):
        os.dup2(stream, number)
    sys.stdin, sys.stdout = os.fdopen(0), os.fdopen(1, "w")  # The old ones remember what kind of file they were.
    sys.argv, folder, environment = json.loads(caller.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=lambda: caller.recv(1) or os._exit(1), daemon=True).start()  # Ends with its caller.
    try:
        match sys.argv[0].rpartition("/")[2]:
            case "threadline":
                importlib.import_module("threadline_cli.main").main()
            case "pytest":
                sys.exit(importlib.import_module("pytest").main())
            case "sample":
                sys.path.insert(0, str(Path(sys.argv[1]).parent))
                runpy.run_path(sys.argv[1], run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
