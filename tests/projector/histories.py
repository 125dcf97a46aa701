"""Threads written by the real kernel: told by a test, or by `tests.support.chance`."""

from tests.support.chance import AGENT, Chance, model_reply
from tests.support.tree_chance import TreeChance
from threadline.core import admission
from threadline.core import events as ev
from threadline.core.commands import Answer, Report, Start
from threadline.core.draft import Draft
from threadline.core.loop.queueing import advance
from threadline.core.messages import Text, ToolSchema
from threadline.core.options import Guard, Options
from threadline.core.runs import view
from threadline.core.steps import ToolOutput
from threadline.core.thread import Address, Thread
from threadline.past import adoption
from threadline.store.folds import Fold


class History:
    """One thread: its commits, and their fold."""

    def __init__(self, name, tenant="default", agent=AGENT):
        self.agent = agent
        self.address = Address(tenant, name)
        self.thread = Thread(self.address)
        self.commits = []
        self._stored = Fold(Thread(self.address))

    def commit(self, decide, at=None):
        number, first = len(self.commits) + 1, self.thread.position + 1
        draft = Draft(self.thread, at or 1_700_000_000 + number / 8, self.agent.hooks)
        decide(draft)
        advance(draft, self.agent)
        commit = ev.Commit(1, f"c{number}", number, draft.now, AGENT.name, first, number, None, 0, tuple(draft.events))
        self.commits.append(commit)
        return self

    def receive(self, command, at=None):
        return self.commit(lambda draft: admission.admit(draft, len(self.commits) + 1, command), at)

    def start(self, input="Hello", id="r1", at=None):
        return self.receive(Start(input, id), at)

    def report(self, step, result):
        return self.receive(Report(self.thread.current.id, step, 1, result))

    def reply(self, *tools, text="Done.", tokens=3):
        return self.report(str(self.thread.current.turn), model_reply(tools, text, tokens))

    def fork(self, name, commits=None):
        """A new thread that begins with the events of so many of this one's commits."""
        copied = [event for commit in self.commits[:commits] for event in commit.events]

        def inherit(draft):
            for event in (*copied, ev.Forked(self.address.thread, len(copied), Guard())):
                draft.add(event)

        return History(name, self.address.tenant, self.agent).commit(inherit)

    async def save(self, store):
        for commit in self.commits[self._stored.number :]:
            draft = Draft(self._stored.thread, commit.at)
            for event in commit.events:
                draft.add(event)
            await store.log.append(self._stored, draft, agent=commit.agent, cursor=commit.cursor, lease=None)
        return self


def repaired_history():
    """Chance seldom takes a run as far as an answer that does not fit, let alone past one."""
    history = History("repaired").receive(Start("Count.", "r1", options=Options(output_schema={"type": "integer"})))
    return history.reply(text="Two.").reply("look").report("2.1", ToolOutput((Text("2"),))).reply(text="2")


def client_tool_history():
    options = Options(client_tools=(ToolSchema("locate", "", {"type": "object"}),))
    history = History("client").receive(Start("Where?", "r1", options=options)).reply("locate")
    [(_, ask)] = history.thread.current.asks
    return history.receive(Answer(ask.id, text="Here."))


def imported_history():
    return History("imported").start().reply("look").commit(lambda draft: adoption.adopt(draft, "import"))


def random_history(seed):
    chance = (TreeChance if seed % 4 == 3 else Chance)(seed)
    history = History(f"thread/{seed}. ü%", f"tenant{seed % 2}", chance.agent())
    for _ in range(chance.randint(1, 140 if history.agent.hooks else 70)):
        history.commit(chance.happening(history.thread))
    if seed % 10 == 9:
        history = history.fork(f"fork/{seed}", chance.randint(1, len(history.commits)))
        for _ in range(chance.randint(0, 20)):
            history.commit(chance.happening(history.thread))
    return history


def varied_histories(seeds):
    """A few that between them show every kind of thing that these seeds do."""
    unseen = {history: set(_traits(history)) for history in map(random_history, seeds)}
    while any(unseen.values()):
        yield (best := max(unseen, key=lambda history: len(unseen[history]) / (10 + len(history.commits))))
        unseen = {history: traits - unseen[best] for history, traits in unseen.items()}


def _traits(history):
    effects = {}
    for event in (event for commit in history.commits for event in commit.events):
        if isinstance(event, ev.StepStarted):
            effects[event.run, event.step] = event.effect
        effect = effects.get((event.run, event.step)) if isinstance(event, ev.StepEvent) else None
        yield type(event), type(effect), getattr(effect, "reason", None)
        yield getattr(effect, "phase", None)
        yield type(event), getattr(effect, "origin", None) is None, getattr(event, "parent", None) is None
        for part in (event, getattr(event, "result", None), getattr(event, "conflict", None)):
            yield from ((name, getattr(part, name, None)) for name in ("verdict", "stop_reason", "applied", "approve"))
        match event:
            case ev.MessageAdded():
                yield event.reason
            case ev.HistorySet():
                yield len(event.messages)
            case ev.StepFailed(error=error):
                yield error.code
            case ev.StateChanged():
                yield from ((each["op"], each["path"].endswith("/-")) for each in event.patch)
    for run in history.thread.runs.values():
        yield view(history.thread, "support", run).status, run.leader is None
        yield "relays", any(ask.origin for _, ask in run.asks)
        yield from (("open", step.state) for step in run.steps.values())
