"""The command's exit codes. docs/cli.md lists them, and scripts rely on them."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    """The run failed, the request was refused, or the check did not pass."""
    SETUP = 2
    """A mistake in the command line, a file or a setting."""
    WAITING = 3
    """The run waits for a person."""
    CANCELLED = 4
    UNAVAILABLE = 5
    """The stack did not answer, or is full. The same command may work later."""
    INTERRUPTED = 130
    READER_GONE = 141
    """What a shell reports for a program that SIGPIPE ended."""
