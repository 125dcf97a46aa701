"""Runs `threadline` as a user does: in a pipe, or on a terminal."""

import os
import pty
import select
import subprocess
import sys

from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "threadline_cli"]


def environment(**more):
    """Without the developer's own stack and keys."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("THREADLINE_")}
    return {name: value for name, value in kept.items() if not name.endswith("_API_KEY")} | more


def threadline(folder, *arguments, input="", **env):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=folder, env=environment(**env), input=input, capture_output=True, text=True
    )


class Terminal:
    def __init__(self, folder, *arguments, **more):
        self._master, slave = pty.openpty()
        env = environment(TERM="xterm", COLUMNS="120", LINES="40", **more)
        self.process = subprocess.Popen(
            [*COMMAND, *arguments], cwd=folder, env=env, stdin=slave, stdout=slave, stderr=slave
        )
        self._slave = slave
        self._received = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def text(self):
        while select.select([self._master], [], [], 0)[0]:
            self._received += os.read(self._master, 65536)
        return self._received.decode(errors="replace")

    async def shows(self, text, times=1):
        try:
            await until(lambda: self.text.count(text) >= times)
        except TimeoutError:
            raise AssertionError(f"{text!r} is not in {self.text[-2000:]!r}") from None

    def type(self, keys):
        os.write(self._master, keys.encode())

    async def exit_code(self):
        await until(lambda: self.text and self.process.poll() is not None)
        return self.process.returncode
