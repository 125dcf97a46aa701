"""Deadlines for code that may not stop when it is told to.

Each job is a task of its own, so the caller can walk away from it. One that goes on regardless is a straggler: its
effect may still happen, and its end is news to the thread that gave up on it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from threadline.calls import Call
from threadline.core.steps import CallTool, needs_ticket
from threadline_tools.outcomes import Outcome, failure

Job = asyncio.Task[Outcome]

SETTLE_SECONDS = 1.0
"""How long a cancelled job gets to clean up, before an inquiry counts it as still running."""


class Jobs:
    def __init__(self, report_late: Callable[[Call, Outcome], None]) -> None:
        self._report_late = report_late
        self._stragglers: dict[Job, str] = {}

    async def run(self, call: Call, work: Coroutine[Any, Any, Outcome], timeout: float) -> Outcome:
        """Raises `TimeoutError` on time, whatever the work does about its cancellation."""
        job = asyncio.create_task(work)
        try:
            await asyncio.wait((job,), timeout=timeout)
        except asyncio.CancelledError:
            self._abandon(call, job)
            raise
        if not job.done():
            self._abandon(call, job)
            raise TimeoutError
        return failure("tool_error", "The tool cancelled its own task.") if job.cancelled() else job.result()

    async def is_running(self, key: str) -> bool:
        """Whether work that was given up under this idempotency key goes on in this process."""
        jobs = [job for job, its_key in self._stragglers.items() if its_key == key]
        if jobs:
            await asyncio.wait(jobs, timeout=SETTLE_SECONDS)
        return not all(job.done() for job in jobs)

    def close(self) -> None:
        for job in self._stragglers:
            job.cancel()
        self._stragglers.clear()

    def _abandon(self, call: Call, job: Job) -> None:
        job.cancel()
        self._stragglers[job] = call.idempotency_key
        job.add_done_callback(partial(self._on_end, call))

    def _on_end(self, call: Call, job: Job) -> None:
        if self._stragglers.pop(job, None) is None or job.cancelled():
            return
        # A thread listens for the late end of no other kind of attempt.
        if isinstance(call.request, CallTool) and needs_ticket(call.request):
            self._report_late(call, job.result())
