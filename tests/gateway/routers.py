"""Litestar takes longer to build its router than most tests take to run, so one test's router serves the next."""

from contextlib import contextmanager

from litestar import Litestar

_idle = []


class _Router:
    """Its guards are all that ties a router to one gateway."""

    def __init__(self, routes, options):
        async def guard(connection, handler):
            for each in self.guards:
                await each(connection, handler)

        self.made_from = routes, options
        self.litestar = Litestar(routes, guards=[guard], **options)


@contextmanager
def lending():
    """Gives a stand-in for the class `Litestar`."""
    lent = []

    def borrow(routes, *, guards, **options):
        if router := next((each for each in _idle if each.made_from == (routes, options)), None):
            _idle.remove(router)
        lent.append(router := router or _Router(routes, options))
        router.guards = guards
        return router.litestar

    try:
        yield borrow
    finally:
        _idle.extend(lent)
