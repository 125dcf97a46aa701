"""What a workflow may do. Each method records a step, and gives the recorded result when the code is run again."""

import copy
import inspect
import random
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from threadline.boundaries import ANYTHING, Boundary
from threadline.core.commands import MAX_SECONDS
from threadline.core.messages import Message
from threadline.core.run_state import TIMEOUT_ALARM
from threadline.core.steps import Decision
from threadline.core.thread import Thread
from threadline.core.values import check_name
from threadline.errors import InvalidError
from threadline.failures import AgentTimeoutError, InitializationError, ProcessingError, ResourceError
from threadline.memory.options import ScopeKind
from threadline.topics import delivery
from threadline.workflows import functions, generating, requests
from threadline.workflows.awaiting import must_be_awaited
from threadline.workflows.memories import RecordedMemories
from threadline.workflows.replay import Replay
from threadline.workflows.requests import checked, value_of

if TYPE_CHECKING:
    from threadline.client import Client
    from threadline.runnable import Runnable
    from threadline.tools import Tool

I = TypeVar("I")  # noqa: E741
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")

MAX_BRANCHES = 10_000
"""That one `gather`, `race` or `map` runs at once."""


class WorkflowContext:
    """The function is run again from its start after a restart, so it must do nothing itself but decide."""

    def __init__(self, replay: Replay, thread: Thread, client: "Client") -> None:
        run = replay.run
        self._replay = replay
        self.tenant, self.thread = thread.address.tenant, thread.address.thread
        self.run, self.agent, self.user = run.id, replay.agent.name, run.user
        self.metadata: Mapping[str, Any] = copy.deepcopy(run.metadata)
        self.history: Sequence[Message] = tuple(thread.messages[: run.progress.first_message])
        """The thread's earlier inputs and outputs."""
        self.client = client
        """For use inside `step`, and only there."""

    @property
    def deadline(self) -> datetime | None:
        """When the run will fail, if it or a run above it has a timeout."""
        due = self._replay.run.progress.alarms.get(TIMEOUT_ALARM)
        return None if due is None else datetime.fromtimestamp(due, UTC)

    @property
    def memory(self) -> RecordedMemories:
        """The scope that the workflow declares, or the user's if it declares none."""
        return RecordedMemories(self._replay, None)

    def memory_of(self, scope: ScopeKind) -> RecordedMemories:
        return RecordedMemories(self._replay, scope)

    @property
    def acts(self) -> int:
        """Counts the steps of this branch that may have done something which is not safe to repeat."""
        return self._replay.scheduler.current.acts

    @overload
    async def call(self, agent: "Runnable[I, A]", input: I) -> A: ...
    @overload
    async def call(self, agent: "Runnable[Any, Any] | str", input: Any, *, output: type[A]) -> A: ...
    @overload
    async def call(self, agent: str, input: Any) -> Any: ...
    @must_be_awaited
    async def call(self, agent: "Runnable[Any, Any] | str", input: Any, *, output: Any = Any) -> Any:
        """A named agent runs as a child, on its own thread and any worker. A composition with no name runs here."""
        if isinstance(agent, str):
            checked(InitializationError, check_name, "agent's name", agent)
            return await self._child(agent, input, ANYTHING, Boundary(output))
        if not hasattr(agent, "takes"):
            raise ProcessingError(f"ctx.call takes an agent or its name, not {agent!r:.100}. A function is a ctx.step.")
        what = f"output of {agent.label}"
        if agent.inline is None:
            answer = await self._child(agent.label, input, agent.takes, agent.gives, agent.may_act)
        else:
            given = checked(InitializationError, agent.takes.keep, f"input of {agent.label}", input)
            answer = checked(ProcessingError, agent.gives.keep, what, await agent.inline(self, given))
        return checked(ProcessingError, Boundary(output).keep, what, answer)

    async def _child(self, name: str, input: Any, takes: Boundary, gives: Boundary, may_act: bool = True) -> Any:
        given = checked(InitializationError, takes.dump, f"input of {name}", input)
        step = await self._replay.perform(requests.child(self._replay.run, name, given, may_act))
        return checked(ProcessingError, gives.load, f"output of {name}", value_of(step))

    @overload
    async def model(self, prompt: generating.Asked, *, output: type[A], **options: Any) -> A: ...
    @overload
    async def model(self, prompt: generating.Asked, *, output: Mapping[str, Any], **options: Any) -> Any: ...
    @overload
    async def model(self, prompt: generating.Asked, **options: Any) -> str: ...
    @must_be_awaited
    async def model(self, prompt: generating.Asked, *, output: Any = None, **options: Any) -> Any:
        """One answer, with no tools. The options are `instruction`, `model`, `params`, `repairs` and `check`.

        `check` is given the answer, and has it repaired by raising `ValueError` or returning False.
        """
        return await generating.generate(self._replay, prompt, output, **options)

    @must_be_awaited
    async def tool(self, tool: "Tool[..., Any] | str", /, **arguments: Any) -> str:
        """Call one of the workflow's tools in the tools service, with its approval and its ticket. Gives its text."""
        name = tool if isinstance(tool, str) else tool.name
        given = checked(InitializationError, ANYTHING.dump, f"arguments of {name}", arguments)
        # Hooks and people may change the arguments, so what the code asked for is kept apart.
        await self._keep(f"tool {name} {requests.fingerprint(given)}", lambda now: None)
        text: str = value_of(await self._replay.perform(requests.tool(self._replay, name, given)))
        return text

    @overload
    async def step(self, function: Callable[..., Awaitable[A]], /, *arguments: Any, **options: Any) -> A: ...
    @overload
    async def step(self, function: Callable[..., A], /, *arguments: Any, **options: Any) -> A: ...
    @must_be_awaited
    async def step(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call a function here and record its result. It is called again if its worker dies before that.

        The options are `name`, `timeout`, `output` in place of its return annotation, `harmless`, which says that a
        function that takes a `ToolContext` does not rely on its idempotency key, and `read_only`, which says that it
        changes nothing, so that a fork may call it without approval.
        """
        return await functions.compute(self._replay, function, arguments, **options)

    async def publish(self, topic: str, message: Any, *, wait: bool = False) -> list[delivery.Receipt]:
        """Start each subscriber. With `wait` they are this run's children, and it gives how each ended."""
        return await delivery.send(self, "topic", topic, message, wait)

    async def broadcast(self, capability: str, message: Any, *, wait: bool = False) -> list[delivery.Receipt]:
        """As `publish`, to every agent with a capability."""
        return await delivery.send(self, "capability", capability, message, wait)

    async def sleep(self, time: float | timedelta | datetime) -> None:
        """For some seconds, or until a time. It holds no worker meanwhile."""
        if isinstance(time, datetime):
            if time.tzinfo is None:
                raise ProcessingError("ctx.sleep needs a time with a time zone.")
            until = time.timestamp()
            await self._replay.perform(requests.sleep(self._replay.run, lambda now: until))
            return
        seconds = time.total_seconds() if isinstance(time, timedelta) else time
        if not isinstance(seconds, int | float) or not seconds <= MAX_SECONDS:
            raise ProcessingError(
                f"ctx.sleep takes up to ten years in seconds, a timedelta or a time, not {time!r:.50}."
            )
        await self._replay.perform(requests.sleep(self._replay.run, lambda now: now + seconds))

    @overload
    async def ask(self, question: str, *, output: type[A], timeout: float | None = None) -> A: ...
    @overload
    async def ask(self, question: str, *, timeout: float | None = None) -> str: ...
    @must_be_awaited
    async def ask(self, question: str, *, output: Any = str, timeout: float | None = None) -> Any:
        """Wait for a person's answer. One that does not fit `output` is asked for again."""
        kind, text = Boundary(output), question
        for _ in range(requests.MAX_ASKS):
            schema = None if output is str else kind.schema
            told: Decision = value_of(
                await self._replay.perform(requests.ask(self._replay, "question", question, text, schema, timeout))
            )
            if told.approve is False:
                raise ProcessingError(f"They declined to answer. {told.reason or ''}".strip(), code="denied")
            try:
                return kind.load("answer", told.result if told.text is None else told.text)
            except InvalidError as error:
                text = f"{question}\n{error}"
        raise ProcessingError(f"{requests.MAX_ASKS} answers did not fit. {text}", code="invalid_output")

    @must_be_awaited
    async def approve(self, question: str, *, timeout: float | None = None) -> bool:
        """Wait for a person's yes or no."""
        request = requests.ask(self._replay, "approval", question, question, None, timeout)
        return bool(value_of(await self._replay.perform(request)).approve)

    @overload
    async def signal(self, name: str, *, output: type[A], timeout: float | None = None) -> A: ...
    @overload
    async def signal(self, name: str, *, timeout: float | None = None) -> Any: ...
    @must_be_awaited
    async def signal(self, name: str, *, output: Any = Any, timeout: float | None = None) -> Any:
        """Wait for the next value that is sent to this run under `name`. One that came early has been kept."""
        checked(ProcessingError, check_name, "signal's name", name)
        if timeout is not None:
            return await self.within(timeout, self.signal(name, output=output), f"No signal {name!r} came")
        value = value_of(await self._replay.perform(requests.signal(self._replay.run, name)))
        return checked(ProcessingError, Boundary(output).load, f"signal {name}", value)

    @overload
    async def gather(self, a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
    @overload
    async def gather(self, a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...
    @overload
    async def gather(self, *works: Awaitable[A]) -> tuple[A, ...]: ...
    @overload
    async def gather(self, *works: Awaitable[A], return_exceptions: Literal[True]) -> tuple[A | Exception, ...]: ...
    async def gather(self, *works: Awaitable[Any], return_exceptions: bool = False) -> tuple[Any, ...]:
        """All at once, with their results in order. The first error cancels the rest, unless errors are returned."""
        return tuple(await self._all(_as_branches(works), len(works), return_exceptions))

    async def map(
        self,
        work: "Runnable[I, A] | Callable[[I], Awaitable[A]] | str",
        items: Iterable[I],
        *,
        concurrency: int = 16,
        return_exceptions: bool = False,
    ) -> list[A]:
        """`gather` over the items, `concurrency` at a time. `work` is an agent, or an async function that uses ctx."""
        functions.refuse_tool(work)
        if type(concurrency) is not int or not 1 <= concurrency <= MAX_BRANCHES:
            raise ProcessingError(f"concurrency must be a whole number from 1 to {MAX_BRANCHES}.")

        async def one(item: I) -> Any:
            return await (work(item) if callable(work) else self.call(work, item))

        return await self._all(map(one, items), concurrency, return_exceptions)

    async def race(self, *works: Awaitable[A]) -> A:
        """The result or the error of the first to end. The rest are cancelled."""
        if not works:
            raise ProcessingError("ctx.race needs something to wait for.")
        [winner] = await self._replay.scheduler.branch(iter(_as_branches(works)), len(works), lambda strand: True)
        result: A = winner.result()
        return result

    async def within(self, seconds: float | timedelta, work: Awaitable[A], what: str = "It did not finish") -> A:
        """Raises `AgentTimeoutError` if time runs out first. The work is then cancelled."""

        async def expire() -> A:
            await self.sleep(seconds)
            shown = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
            raise AgentTimeoutError(f"{what} within {shown:g} s.")

        return await self.race(work, expire())

    async def _all(self, works: Iterable[Awaitable[Any]], limit: int, return_exceptions: bool) -> list[Any]:
        def is_fatal(error: BaseException | None) -> bool:
            return error is not None and not (return_exceptions and isinstance(error, Exception))

        ended = await self._replay.scheduler.branch(iter(works), limit, lambda strand: is_fatal(strand.error))
        if ended and is_fatal(ended[-1].error):
            ended[-1].result()
        ended.sort(key=lambda strand: strand.index)
        return [strand.value if strand.error is None else strand.error for strand in ended]

    async def now(self) -> datetime:
        return datetime.fromtimestamp(await self._keep("now", lambda now: now), UTC)

    async def random(self) -> float:
        """From 0 up to 1."""
        return float(await self._keep("random", lambda now: random.random()))

    async def uuid(self) -> uuid.UUID:
        return uuid.UUID(await self._keep("uuid", lambda now: str(uuid.uuid4())))

    async def status(self, part: str, status: str) -> None:
        """Say how a part of the work stands. Callers see it in `Run.statuses`."""
        checked(ProcessingError, check_name, "part", part)
        checked(ProcessingError, check_name, "status", status)
        await self._keep("status", lambda now: [part, status])

    def patched(self, name: str) -> bool:
        """True, except throughout a run that went past its first use before the code asked. The `else` is old code."""
        checked(ProcessingError, check_name, "patch's name", name)
        return self._replay.is_patched(name)

    async def _keep(self, name: str, make: Callable[[float], Any]) -> Any:
        return value_of(await self._replay.perform(requests.kept(self._replay.run, name, make)))


def _as_branches(works: Sequence[Awaitable[Any]]) -> Sequence[Awaitable[Any]]:
    has_repeats = len(set(map(id, works))) < len(works)
    are_calls = all(map(inspect.isawaitable, works))
    if len(works) <= MAX_BRANCHES and are_calls and not has_repeats:
        return works
    for work in works:
        if isinstance(work, Coroutine):
            work.close()
    if len(works) > MAX_BRANCHES:
        raise ResourceError(f"{len(works)} at once is over the limit of {MAX_BRANCHES}. Use ctx.map.", code="too_wide")
    if are_calls:
        raise ProcessingError("ctx.gather and ctx.race take each call once. Make a new one for each branch.")
    raise ProcessingError("ctx.gather and ctx.race take calls that are not awaited yet, as in ctx.gather(*calls).")
