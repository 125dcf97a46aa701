"""Run as `tether.py PARENT COMMAND...`: becomes COMMAND, which Linux then kills when PARENT dies.

A service that is killed cannot stop its servers. One that lived on could act on a call after a person had retried it.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1


def become(parent: int, command: list[str]) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        sys.exit("The tools service has ended.")
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]} cannot be run: {error.strerror}.")


if __name__ == "__main__":
    become(int(sys.argv[1]), sys.argv[2:])
