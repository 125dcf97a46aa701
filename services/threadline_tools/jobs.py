"""Deadlines for code that may not stop when it is told to.

Each job is a task of its own, so the caller can walk away from it. One that goes on regardless is a straggler: its
effect may still happen, and its end is news to the thread that gave up on it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from threadline.calls import Call
from threadline_tools.outcomes import Outcome, failure

Job = asyncio.Task[Outcome]


class Jobs:
    def __init__(self, linger: Callable[[Call, Job], None]) -> None:
        self._linger = linger
        self._stragglers: dict[Job, None] = {}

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

    def close(self) -> None:
        for job in self._stragglers:
            job.cancel()

    def _abandon(self, call: Call, job: Job) -> None:
        job.cancel()
        self._stragglers[job] = None
        job.add_done_callback(self._stragglers.pop)
        self._linger(call, job)
