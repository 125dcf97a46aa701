"""Runs one workflow's code for the kernel, and keeps its suspended runs so that most turns need no replay."""

from collections.abc import Coroutine
from typing import Any

from threadline.boundaries import Boundary
from threadline.client import Client
from threadline.core.draft import Draft
from threadline.core.loop.definition import Definition
from threadline.core.run_state import RunState, Step
from threadline.core.steps import UNKNOWN_OUTCOME, Ruling, Value
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure
from threadline.failures import InitializationError, ProcessingError
from threadline.memory.reach import MemoryAccess
from threadline.plugins.calling import THREADS
from threadline.resources import Resources
from threadline.store import Store
from threadline.threads import Threads
from threadline.tools import ToolContext
from threadline.workflows.context import WorkflowContext
from threadline.workflows.declaration import Workflow
from threadline.workflows.replay import Replay
from threadline.workflows.requests import checked

MAX_SUSPENDED = 1024
MAX_SUSPENDED_STEPS = 100_000
"""Runs of one workflow that are kept, and their steps in all. One that is dropped is replayed when it wakes."""


class Program:
    def __init__(
        self, workflow: Workflow[Any, Any], store: Store, threads: Threads | None, resources: Resources
    ) -> None:
        self._workflow = workflow
        self._store = store
        self._threads = threads
        self._resources = resources
        self._suspended: dict[Address, tuple[Replay, int]] = {}
        self._steps = 0

    def advance(self, agent: Definition, draft: Draft, run: RunState) -> None:
        replay = self._take(agent, draft.thread, run)
        replay.advance(draft)
        self._keep(draft.thread.address, replay)

    def compute(
        self, agent: Definition, thread: Thread, run: RunState, step: Step
    ) -> Coroutine[Any, Any, Value | Failure]:
        replay, address = self._take(agent, thread, run), thread.address
        work = replay.work_for(step.id)
        self._keep(address, replay)
        key = address.key(run.id, step.id)
        where = (address.tenant, address.thread, run.id, step.id, step.attempt, agent.name, run.user, run.metadata)

        async def perform() -> Value | Failure:
            if work is None:
                return await no_function()
            THREADS.set(self._threads)
            resources = self._resources.of(self._workflow.resources)
            memory = MemoryAccess(self._store, self._workflow.memory_options)
            return await work(ToolContext(key, *where, resources=resources, memory_access=memory))

        return perform()

    def _take(self, agent: Definition, thread: Thread, run: RunState) -> Replay:
        if thread.address in self._suspended:
            # A fold whose commit was lost is thrown away, so the same object has the same history, or more.
            if (replay := self._forget(thread.address)).run is run:
                return replay
            replay.close()
        return Replay(run, agent, lambda replay: self._run(replay, thread))

    def _keep(self, address: Address, replay: Replay) -> None:
        if replay.run.is_over:
            replay.close()
            return
        self._suspended[address] = (replay, steps := len(replay.run.steps))
        self._steps += steps
        while len(self._suspended) > MAX_SUSPENDED or self._steps > MAX_SUSPENDED_STEPS + steps:
            self._forget(next(iter(self._suspended))).close()

    def _forget(self, address: Address) -> Replay:
        replay, steps = self._suspended.pop(address)
        self._steps -= steps
        return replay

    async def _run(self, replay: Replay, thread: Thread) -> Any:
        workflow, run = self._workflow, replay.run
        if run.options.attachments:
            raise InitializationError(
                "A workflow takes no attachments. Send them to a model agent.", code="invalid_input"
            )
        ruling = run.steps["run_start"].result if "run_start" in run.steps else None
        input = ruling.input if isinstance(ruling, Ruling) and ruling.input is not None else run.input
        ctx = WorkflowContext(replay, thread, Client(self._store, thread.address.tenant))
        output = await workflow.function(ctx, checked(InitializationError, workflow.takes.load, "input", input))
        output = checked(ProcessingError, workflow.gives.dump, "output", output)
        asked = run.options.output_schema
        return output if asked is None else checked(ProcessingError, Boundary(asked).load, "output", output)


async def no_function() -> Failure:
    """The run is paused, so nothing has yet noticed that its code has moved on. The step is tried again after that."""
    return Failure(UNKNOWN_OUTCOME, "The agent's code did not ask for it.")
