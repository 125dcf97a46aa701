"""The promises of children, letters, timers, signals and replay."""

from collections import Counter

from tests.simulation.record import require
from threadline.core import events as ev
from threadline.core.commands import Signal, parse
from threadline.core.letters import signed
from threadline.core.steps import Ask, AwaitSignal, CallAgent, Decision, ModelReply, Sleep, Value
from threadline.core.thread import Thread
from threadline.core.values import as_text
from threadline.store.subjects import route_of


def effects_of(record, kind):
    return {(each.run, each.step): each.effect for each in record.of(ev.StepStarted) if isinstance(each.effect, kind)}


def tree_of(record, run):
    """The run and all below it, each with its record."""
    yield record, run
    for (parent, _), call in effects_of(record, CallAgent).items():
        if parent == run and call.thread in record.world.records:
            yield from tree_of(record.world.records[call.thread], call.thread)


def a_finished_step_is_never_done_again(record):
    for kind in (ev.StepStarted | ev.StepSkipped | ev.StepSupplied, ev.StepCompleted | ev.StepFailed, ev.StepCharged):
        counts = Counter((each.run, each.step) for each in record.of(kind))
        require(set(counts.values()) <= {1}, "a step is done once", f"{record.name} has {counts.most_common(1)}")
    for call in (each for each in record.world.app.computed if each.thread == record.name):
        recorded = [type(each) for each in record.before(call) if getattr(each, "step", None) == call.step]
        require(ev.StepStarted in recorded, "intent first", call)
        # As with a hook, a worker that was frozen may begin one before it learns that it has been replaced.
        require(ev.StepCompleted not in recorded or not record.world.only_agents_die, "a step is done once", call)


def a_replay_asks_for_the_same_steps(record):
    for ask in effects_of(record, Ask).values():
        require(ask.reason != "code_changed", "replay is the same", f"{record.name}: {ask.text}")


def a_child_starts_once_and_answers_its_own_step(record):
    outcomes = {(each.run, each.step): each for each in reversed(record.of(ev.StepHeld | ev.StepCompleted))}
    charges = {(each.run, each.step): each.usage for each in record.of(ev.StepCharged)}
    for place, call in effects_of(record, CallAgent).items():
        if (child := record.world.records.get(call.thread)) is None:
            continue  # If it never started, its letter was not sent.
        asked = [(each.parent.thread, each.parent.run, each.parent.step, each.input) for each in child.of(ev.RunQueued)]
        require(asked == [(record.name, *place, call.input)], "a child starts once", f"{place} started {asked}")
        run = child.thread.runs[call.thread]
        if place in outcomes and (result := outcomes[place].result) is not None:
            told = result.value if isinstance(result, Value) else result.text
            is_own = run.state == "completed" and as_text(told) == as_text(run.output)
            require(is_own, "a child answers its own step", f"{place} got {told} from {run}")
            require(charges.get(place) == run.usage, "a child answers its own step", f"{place} was charged otherwise")


def a_timer_fires_once_and_never_early(record):
    due, sleeps = {}, effects_of(record, Sleep)
    for at, event in ((commit.at, event) for commit in record.commits for event in commit.events):
        if isinstance(event, ev.TimerSet):
            due[event.run, event.step] = event.due
        elif isinstance(event, ev.TimerFired):
            require((event.run, event.step) in due, "a timer fires once", event)
            require(at >= due.pop((event.run, event.step)) - 0.001, "no timer is early", event)
        elif isinstance(event, ev.StepCompleted) and (event.run, event.step) in sleeps:
            require(at >= sleeps[event.run, event.step].until - 0.001, "no timer is early", event)


def signals_are_taken_once_and_in_order(record):
    sent = {(each.run, each.id): each for _, each in record.commands() if isinstance(each, Signal)}
    waits, taken = effects_of(record, AwaitSignal), {}
    for event in record.of(ev.StepCompleted):
        if wait := waits.get((event.run, event.step)):
            taken.setdefault((event.run, wait.name), []).append(event.result.value)
    for place, values in taken.items():
        given = [each.value for each in sent.values() if (each.run, each.name) == place]
        require(values == given[: len(values)], "signals in order, once", f"{place} took {values} of {given}")


def a_tree_stays_within_its_budget(record):
    for root in record.of(ev.RunQueued):
        if root.options.budget is None:
            continue
        spent, allowed = 0, root.options.budget.tokens
        for member, run in tree_of(record, root.run):
            results = [each for each in member.of(ev.StepHeld | ev.StepCompleted) if each.run == run]
            # What an attempt spent is unknown if it was lost or cancelled, which is the limit that the docs state.
            heard = {each.step for each in results if isinstance(each.result, ModelReply)}
            acts = sorted((act for act in member.acts if act.run == run), key=lambda act: act.attempt)
            spent += sum({act.step: act.tokens for act in acts if act.step in heard}.values())
            asks = effects_of(member, Ask)
            for each in results:
                if (ask := asks.get((run, each.step))) and ask.reason == "budget" and ask.origin is None:
                    allowed += ask.arguments["tokens"] if each.result == Decision(True) else each.result.tokens or 0
        require(spent <= allowed, "a tree is within budget", f"{record.name} spent {spent} of {allowed}")


def every_letter_is_sent(record):
    thread, written = Thread(record.address), []
    for commit in record.commits:
        for event in commit.events:
            written += thread.outbox[: event.count] if isinstance(event, ev.OutboxSent) else []
            thread.apply(event, commit.at)
    require(not thread.outbox, "every letter is sent", f"{record.name} still has {thread.outbox}")
    for letter in written:
        mail = record.world.records[letter.thread].mail if letter.thread in record.world.records else ()
        arrived = [parse(each.data, internal=route_of(each.subject).kind != "command") for each in mail]
        require(signed(letter, record.agent).content in arrived, "every letter is sent", letter)


def what_a_descendant_waits_for_shows_at_the_root(record):
    for root in record.thread.runs.values():
        below = [(member, member.thread.runs[run]) for member, run in tree_of(record, root.id)][1:]
        if not root.has_ended:
            open_below = {ask.id for _, run in below for _, ask in run.asks}
            shown = {ask.id for _, ask in root.asks if ask.origin}
            require(shown == open_below, "shown at the root", f"{record.name} shows {shown}, not {open_below}")
        # People answer only at the root.
        for id, decision in (
            (id, each) for member, _ in below for id, (_, each) in member.thread.asked.items() if each
        ):
            require(record.thread.asked.get(id) == (root.id, decision), "shown at the root", f"{id} took {decision}")


def a_tree_ends_with_its_root(record):
    for place, call in effects_of(record, CallAgent).items():
        child = record.world.records.get(call.thread)
        if record.thread.runs[place[0]].has_ended:
            require(child and not child.thread.queue, "a tree ends with its root", f"{call.thread} of {record.name}")


SAFETY = (
    a_finished_step_is_never_done_again,
    a_replay_asks_for_the_same_steps,
    a_child_starts_once_and_answers_its_own_step,
    a_timer_fires_once_and_never_early,
    signals_are_taken_once_and_in_order,
    a_tree_stays_within_its_budget,
)
PROGRESS = (every_letter_is_sent, a_tree_ends_with_its_root, what_a_descendant_waits_for_shows_at_the_root)
