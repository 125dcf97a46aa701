"""Going on from a point in a thread's past, on a new thread."""

from collections.abc import Mapping
from typing import Any, cast

from threadline.client.checkpoints import Checkpointing
from threadline.client.requests import check_wait
from threadline.client.runs import check_callable
from threadline.client.watch import Watch
from threadline.core.commands import Fork, parse, serialise
from threadline.core.runs import Run
from threadline.errors import InvalidError
from threadline.past.forking import followed_run
from threadline.store import forks


class Forking(Checkpointing):
    async def fork(
        self,
        thread: str,
        at: int | None = None,
        *,
        checkpoint: str | None = None,
        to: str | None = None,
        message: Any = None,
        result: Any = None,
        state: Mapping[str, Any] | None = None,
        allow_effects: bool = False,
        wait: float | None = None,
    ) -> Run:
        """Go on from the event `at`, or from a `checkpoint`, on the new thread `to`.

        Gives the run whose message is edited, or that was under way there, or else the last.

        `message` replaces the last input up to there, and `result` the last result. `state` sets keys. A side effect
        that `thread` had is never repeated. A new one waits for approval, unless `allow_effects`.
        """
        check_wait(wait)
        if checkpoint is not None:
            if at is not None:
                raise InvalidError("A fork begins at an event or at a checkpoint. Give only one of them.")
            at = (await self.checkpoint(thread, checkpoint)).event
        fork = Fork(thread, at, message, result, dict(state or {}), allow_effects)
        fork = cast(Fork, parse(serialise(fork)))
        address = self._address(f"fork-{self.store.bus.unique()}" if to is None else to)
        # The worker does the same. Here it tells the run's id, and refuses a mistake before any thread exists.
        agent, opening = await forks.opening(self.store.log, address, fork, self.store.bus.now())
        check_callable(agent)
        followed = followed_run(opening.thread, fork)
        assert followed is not None
        async with Watch(self.store, address, is_new=to is None) as watch:
            watch.agent, watch.run_id = agent, followed.id
            watch.check(fork)
            await self._room.require()
            await self._apply(watch, fork)
            return await self._outcome(watch, wait)
