"""One error type for each thing that a caller would handle differently."""

MISSPELT_LIKENESS = 0.8
"""A name this like one that has a meaning is taken for a misspelling of it."""


class ThreadlineError(Exception):
    """The base of every error that Threadline raises. Its text says what happened and what to do next."""


class SetupError(ThreadlineError):
    """A user's file, setting or machine is not as Threadline needs it. Shown without a traceback."""


class NotPermittedError(SetupError):
    """NATS refused a message, since this connection's user may not send it."""


class UnavailableError(ThreadlineError):
    """The bus or the database did not answer. The same call may work later."""


class StoreFullError(UnavailableError):
    """A stream has reached its size limit and refused a write."""


class InvalidError(ThreadlineError):
    """A request is malformed."""


class TooLargeError(InvalidError):
    """A request is over a stated size limit."""


class NotFoundError(ThreadlineError):
    """No such agent, thread, run or waiting item."""


class ErasedError(NotFoundError):
    """The thread was erased, and its id can never be used again."""


class ConflictError(ThreadlineError):
    """A request contradicts what is already recorded."""


class BusyError(UnavailableError):
    """A thread's queue of runs is at its limit."""


class DamagedError(ThreadlineError):
    """Something in the store is missing, or is not what Threadline wrote."""


class NewerFormatError(ThreadlineError):
    """A newer version of Threadline wrote this thread."""
