"""A whole app in this process, driven from a plain test."""

import math
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import threadline_agent.service
from threadline.archive import export_thread
from threadline.client import BlockingClient, Client
from threadline.core.events import Entry, type_of
from threadline.core.steps import CallTool
from threadline.core.thread import Address
from threadline.errors import SetupError
from threadline.service import Service
from threadline.store.subjects import DEFAULT_TENANT
from threadline.tasks import wait_from_thread
from threadline_testing import memory
from threadline_testing.crashes import Crashes, Moment, Point, Victim
from threadline_testing.models import Models, Request, Script
from threadline_testing.projects import PLACEHOLDER_MODEL, Member, project_of, with_default_model
from threadline_testing.tools import Servers, Tools
from threadline_testing.world import World

__tracebackhide__ = True

T = TypeVar("T")

START = datetime(2030, 1, 1, tzinfo=UTC)


class TestApp:
    """The real agent and tools services on an in-memory bus, with a virtual clock. Close it, or use it in `with`.

    Args:
        members: An `App`, some agents, or a project's folder.
        model: Replies in order, a function of a `Request`, or either of those by agent.
        tools: By a tool's name, its result, an exception for it to raise, or a function in its place.
        servers: By the name of an MCP server or of another app's toolbox, the functions that are its tools.
        now: The time at which the clock starts.
    """

    __test__ = False

    def __init__(
        self,
        *members: Member,
        model: Script | Mapping[str, Script] | None = None,
        tools: Mapping[str, Any] | None = None,
        servers: Servers | None = None,
        now: datetime = START,
    ) -> None:
        if not isinstance(now, datetime) or now.utcoffset() is None:
            raise SetupError("`now` must be a datetime with a time zone, such as datetime(2030, 1, 1, tzinfo=UTC).")
        project = with_default_model(project_of(members), PLACEHOLDER_MODEL)
        self._world = world = World()
        world.loop.thread.start()
        try:
            self._crashes = Crashes(world.kill, world.fail)
            self._models = Models(list(project.agents), world.fail)
            self._models.add({} if model is None else model)
            self._tools = Tools(project, tools or {}, servers or {}, self._crashes, world.fail)
            services: dict[str, Service] = {
                "llm": self._models.serve,
                "memory": memory.serve,
                "tools": self._tools.serve,
                "agent": partial(threadline_agent.service.serve, agents=project.agents, config=project.config, drain=0),
            }
            self._do(partial(world.start, services, now.timestamp(), self._crashes.at_commit))
        except BaseException:
            with suppress(Exception):
                self._stop()
            raise
        self.client = self.connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            with suppress(Exception):
                self._stop()

    def close(self) -> None:
        """Fails if a crash that was asked for never happened."""
        if not self._world.loop.is_closed():
            self._stop()
            self._crashes.check_all_happened()

    def connect(self, tenant: str = DEFAULT_TENANT) -> BlockingClient:
        return _Client(self, Client(self._world.store, tenant))

    def drive(self, function: Callable[[Client], Awaitable[T]]) -> T:
        """Run async code that takes a `Client`, on the app's own loop."""
        return self._do(lambda: self._world.finish(function(Client(self._world.store))))

    def script(self, model: Script | Mapping[str, Script]) -> None:
        """More replies, after those that are left. A function answers whenever none is left."""
        self._models.add(model)

    def requests(self, agent: str | None = None) -> list[Request]:
        """What the models were asked, in order."""
        return [each for each in self._models.requests if agent in (None, each.agent)]

    def calls(self, tool: str) -> list[dict[str, Any]]:
        """The arguments of each time that the tool, or its fake, began to run."""
        self._tools.check_name(tool)
        requests = (call.request for call in self._tools.calls)
        return [each.arguments for each in requests if isinstance(each, CallTool) and each.tool == tool]

    def event_types(self, thread: str) -> list[str]:
        return [type_of(each.event) for each in self.client.events(thread, held=True) if isinstance(each, Entry)]

    @property
    def now(self) -> datetime:
        async def read() -> float:
            return self._world.server.now()

        return datetime.fromtimestamp(self._do(read), UTC)

    def advance(self, seconds: float | timedelta = 0, *, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Move the clock on. All that falls due on the way happens, in order and at its time."""
        total = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        total += 60 * minutes + 3600 * hours + 86400 * days
        if not 0 <= total < math.inf:
            raise SetupError("The clock only goes forward, and by a finite time.")
        self._do(partial(self._world.advance, total))

    def crash(
        self, service: Victim, *, before: str | None = None, after: str | None = None, at: Point | None = None
    ) -> None:
        """Kill the `agent` or the `tools` service, once. A new one takes over. With no point given, it dies now.

        Args:
            before: When a call to this tool has been taken, and its function has not begun.
            after: When this tool has had its effect, and nobody has been told.
            at: When an event of this type, or one for which this function is true, is stored and not yet acted on.
        """
        if service not in get_args(Victim):
            raise SetupError(f'The service to crash is "agent" or "tools", not {service!r}.')
        points: dict[Moment, Point | None] = {"before": before, "after": after, "at": at}
        given = [(moment, point) for moment, point in points.items() if point is not None]
        if len(given) > 1:
            raise SetupError("Give one of before, after and at. For two crashes, call `crash` twice.")
        if tool := before or after:
            self._tools.check_name(tool)

        async def now() -> None:
            await self._world.come_up()
            self._world.kill(service)
            await self._world.come_up()

        if given:
            self._crashes.set(service, *given[0])
        else:
            self._do(now)

    def export(self, thread: str, path: str | os.PathLike[str], *, tenant: str = DEFAULT_TENANT) -> Path:
        """Write what `threadline export` would: the thread and its children."""

        async def read(client: Client) -> list[bytes]:
            return [line async for line in export_thread(client.store, Address(tenant, thread))]

        (file := Path(path)).write_bytes(b"".join(self.drive(read)))
        return file

    def _do(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        loop = self._world.loop
        if loop.is_closed():
            raise SetupError("This TestApp is closed. Start another.")
        if threading.current_thread() is loop.thread:
            raise SetupError("The app's own code, a script or a fake cannot wait for the TestApp. Do this in the test.")

        async def attempt() -> tuple[Any, BaseException | None]:
            try:
                return await work(), None
            except BaseException as error:
                return None, error

        # Raised here, so that the traceback goes from the test to the cause, and not through the hand-over.
        value: T
        value, error = wait_from_thread(attempt(), loop)
        if error is not None:
            raise error
        return value

    def _stop(self) -> None:
        loop = self._world.loop
        try:
            self._do(self._world.close)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            loop.thread.join()
            loop.close()


class _Client(BlockingClient):
    """The clock runs while the test waits for one of its calls."""

    def __init__(self, app: TestApp, client: Client) -> None:
        self._app = app
        self._client = client
        self._loop = app._world.loop

    def close(self) -> None:
        """Its connection is the app's, and closes with that."""

    def _wait(self, work: Awaitable[T]) -> T:
        try:
            return self._app._do(partial(self._app._world.finish, work))
        except SetupError:
            if isinstance(work, Coroutine):
                work.close()
            raise
