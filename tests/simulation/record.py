"""What a story left of one thread, and how a check says that a promise was broken."""

from tests.simulation.world import SUBJECTS
from threadline.core.commands import parse
from threadline.core.thread import Address, Thread
from threadline.errors import InvalidError
from threadline.store.folds import Fold
from threadline.store.log import decode_commit
from threadline.store.subjects import route_of


class BrokenPromiseError(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(promise, detail)
        self.promise = promise

    def __str__(self):
        return ": ".join(self.args)


def require(holds, promise, detail):
    if not holds:
        raise BrokenPromiseError(promise, str(detail))


class Record:
    """One thread: what it was sent, what was done for it, and its log."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.address = Address("default", name)
        history = world.server.history
        self.acts = [act for act in world.app.acts if act.thread == name]
        self.mail = [each for each in history.get(SUBJECTS.INBOX, ()) if route_of(each.subject).address == self.address]
        self.stored = [each for each in history.get(SUBJECTS.LOG, ()) if each.subject == SUBJECTS.log(self.address)]
        self.commits = [decode_commit(each.data) for each in self.stored]
        numbers = [commit.number for commit in self.commits]
        require(numbers == list(range(1, len(numbers) + 1)), "one writer", f"{name} has the commits {numbers}")
        self.agent = next((commit.agent for commit in self.commits if commit.agent), None)
        self.events = [event for commit in self.commits for event in commit.events]
        self.thread = self.fold(len(self.commits)).thread

    def fold(self, number):
        fold = Fold(Thread(self.address))
        for commit, stored in zip(self.commits[:number], self.stored, strict=False):
            fold.apply(commit, stored.sequence, len(stored.data))
        return fold

    def before(self, act):
        """The events of its run that were in the log when this happened."""
        commits = (each for each, at in zip(self.commits, self.stored, strict=True) if at.sequence <= act.log_length)
        return [event for commit in commits for event in commit.events if getattr(event, "run", None) == act.run]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def commands(self):
        """Clients' commands in the order stored, with None for one that is malformed or for another agent."""
        for stored in self.mail:
            _, agent, kind, _ = route_of(stored.subject)
            if kind == "command":
                try:
                    yield stored.sequence, parse(stored.data) if agent == self.agent else None
                except InvalidError:
                    yield stored.sequence, None
