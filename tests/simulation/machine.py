"""An event loop with a virtual clock, on which groups of tasks stand for processes that can be paused or killed."""

import asyncio
import contextvars
import selectors

CURRENT = contextvars.ContextVar("process", default=None)


class Process:
    """Every task and callback that descends from `start` belongs to it."""

    def __init__(self, name):
        self.name = name
        self.is_dead = False
        self.is_paused = False
        self.tasks = {}
        self.backlog = []
        self.trap = None
        """Called before each of its callbacks, which is to say at each of its awaits."""
        self.context = contextvars.Context()
        self.context.run(CURRENT.set, self)

    def start(self, coroutine):
        return self.context.copy().run(asyncio.get_running_loop().create_task, coroutine)

    def pause(self, seconds):
        if not self.is_paused and not self.is_dead:
            self.is_paused = True
            asyncio.get_running_loop().call_later(seconds, self.resume, context=contextvars.Context())

    def resume(self):
        self.is_paused = False
        backlog, self.backlog = self.backlog, []
        for call in backlog:
            asyncio.get_running_loop().call_soon(call, context=contextvars.Context())

    def kill(self):
        """Its tasks unwind, but its link is dead from this instant, so nothing that they do on the way is seen."""
        self.is_dead = True
        self.resume()
        self._unwind()

    def _unwind(self):
        for task in list(self.tasks):
            task.cancel()
        if self.tasks:
            asyncio.get_running_loop().call_later(0.001, self._unwind, context=contextvars.Context())


class _Gate:
    """A callback that waits while its process is paused."""

    __slots__ = ("args", "callback", "context", "handle", "process")

    def __init__(self, process, callback, args, context):
        self.process, self.callback, self.args, self.context = process, callback, args, context

    def __call__(self):
        process = self.process
        if process.trap and not process.is_paused and not process.is_dead:
            process.trap()
        if process.is_paused:
            process.backlog.append(self._retry)
        else:
            self.callback(*self.args)

    def _retry(self):
        if not self.handle.cancelled():
            self.context.run(self)


class _Clock(selectors.BaseSelector):
    """Waiting for input takes no time: the clock jumps to the next timer."""

    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Every task waits, and no timer is set.")
        self.now += timeout
        return []

    def register(self, *_):
        raise RuntimeError("The simulation has no real input or output.")

    unregister = get_map = register


class Machine(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector = _Clock()

    def time(self):
        return self._selector.now

    def _process_events(self, events):
        assert not events

    def _write_to_self(self):
        """There is one thread, and it is never asleep."""

    def create_task(self, coro, **options):
        task = super().create_task(coro, **options)
        if process := CURRENT.get():
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop, context=contextvars.Context())
        return task

    def call_soon(self, callback, *args, context=None):
        return self._gated(super().call_soon, (), callback, args, context)

    def call_at(self, when, callback, *args, context=None):
        return self._gated(super().call_at, (when,), callback, args, context)

    def _gated(self, schedule, when, callback, args, context):
        context = contextvars.copy_context() if context is None else context
        process = context.get(CURRENT)
        if process is None:
            return schedule(*when, callback, *args, context=context)
        gate = _Gate(process, callback, args, context)
        gate.handle = schedule(*when, gate, context=context)
        return gate.handle
