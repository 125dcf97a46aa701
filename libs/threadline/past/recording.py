"""A thread's whole record, in hand: for looking back, replaying and forking."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from threadline.core import events as ev
from threadline.core import window
from threadline.core.messages import Message, Prompt
from threadline.core.steps import CallAgent, CallModel, Generate, Summarise
from threadline.core.thread import Address, Thread
from threadline.core.values import digest
from threadline.errors import DamagedError, InvalidError, NotFoundError


@dataclass(frozen=True)
class Recording:
    address: Address
    commits: list[ev.Commit]
    """All of them, in order, each with its events."""

    @property
    def agent(self) -> str | None:
        return self.commits[-1].agent if self.commits else None

    @property
    def last(self) -> int:
        """The id of the last event."""
        return self.commits[-1].first + len(self.commits[-1].events) - 1 if self.commits else 0

    @property
    def inherited(self) -> int:
        """In a fork, the id of its own `thread.forked`. The events before that happened in its source. Else 0."""
        forks = (c.first + n for c in self.commits for n, event in enumerate(c.events) if type(event) is ev.Forked)
        return max(forks, default=0)

    @property
    def children(self) -> list[str]:
        """The threads of the children that it started, in order. A fork's source keeps those that had ended."""
        events = [event for commit in self.commits for event in commit.events]
        if not any(type(event) is ev.StepStarted and type(event.effect) is CallAgent for event in events):
            return []
        inherited = self.inherited
        effects = [step.effect for run in self.at(inherited).started for step in run.open_steps]
        effects += [event.effect for event in events[inherited:] if type(event) is ev.StepStarted]
        return [effect.thread for effect in effects if type(effect) is CallAgent]

    def entries(self) -> Iterator[ev.Entry]:
        for commit in self.commits:
            yield from ev.entries(commit)

    def entry(self, id: int) -> ev.Entry:
        self._check(id, lowest=1)
        return next(islice(self.entries(), id - 1, None))

    def at(self, id: int) -> Thread:
        """The thread just after this event."""
        self._check(id, lowest=0)
        thread = Thread(self.address)
        for entry in islice(self.entries(), id):
            thread.apply(entry.event, entry.at)
        return thread

    def request(self, id: int) -> tuple[Prompt, list[Message]]:
        """What the model call that began with this event was sent, made again and checked against its digest."""
        event = self.entry(id).event
        if not (
            isinstance(event, ev.StepStarted) and isinstance(call := event.effect, CallModel | Summarise | Generate)
        ):
            raise InvalidError(f"Event {id} is {ev.type_of(event)}, and not the start of a model call.")
        request = window.request(self.at(id), call)
        if not isinstance(call, Generate) and digest(request) != call.digest:
            raise DamagedError(f"The request that the record gives for event {id} does not match its digest.")
        return request

    def _check(self, id: int, lowest: int) -> None:
        if type(id) is not int or not lowest <= id <= self.last:
            raise NotFoundError(f"The thread {self.address.thread!r} has no event {id}. Its last is {self.last}.")
