"""Lets a shell start `threadline`, `pytest` and samples from the fork server, which saves each its imports.

What the shell runs is a small caller, which hands this process its arguments, folder, environment and standard streams.
"""

import marshal
import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAMS = {
    "threadline": [sys.executable, "-P", "-m", "threadline_cli"],
    "pytest": [sys.executable, "--", Path(sys.executable).with_name("pytest")],
    "sample": [sys.executable, "--"],
}
CALLER = """#!{python} -IS
import _socket, marshal, os, sys
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps([sys.argv, os.getcwd(), dict(os.environ)]))
sys.exit((server.recv(1) or b"\\xff")[0])
"""


@contextmanager
def launcher(folder):
    """Puts the programs in `folder`."""
    address = str(folder / "socket")
    for name in PROGRAMS:
        (folder / name).write_text(CALLER.format(python=sys.executable, address=address))
        (folder / name).chmod(0o755)
    with socketserver.ThreadingUnixStreamServer(address, _launch) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _launch(caller, *_):
    streams = socket.recv_fds(caller, 1, 3)[1]
    with caller.makefile("rb") as order:
        (name, *arguments), folder, env = marshal.load(order)
    env.pop("LC_CTYPE", None)  # The caller's Python set it.
    env["PYTHONPATH"] = str(Path(__file__).parents[2])  # Each page's app.py ends in tests.docs.declared.
    given = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    process = subprocess.Popen([*PROGRAMS[Path(name).name], *arguments], cwd=folder, env=env, **given)
    for stream in streams:
        os.close(stream)
    threading.Thread(target=_end_with, args=[caller.dup(), process], daemon=True).start()
    with suppress(ConnectionError):
        caller.send(bytes([process.wait() % 256]))


def _end_with(caller, process):
    with caller, suppress(ConnectionError):
        caller.recv(1)
    process.kill()
