"""The simulation can fail: break one rule at a time, and it names the promise that the rule keeps."""

import asyncio

import pytest
from msgspec import structs

from tests.simulation.record import BrokenPromiseError
from tests.simulation.running import simulate
from tests.simulation.world import TREES_EVERY
from threadline import executor
from threadline.bus.memory import MemoryBus
from threadline.core import admission, children, letters, recovery, state, window
from threadline.core import events as ev
from threadline.core.commands import Asked, Cancel, Start
from threadline.core.loop import budgets, hooks
from threadline.core.ownership import Verdict
from threadline.store import inbox
from threadline.store.tickets import Tickets
from threadline.workflows.replay import Replay
from threadline_agent import courier, owner, post
from threadline_projector import projection, rows

MAX_SEEDS = 400


def wrap(patch, target, name, change):
    """`change` gets the real function, then its arguments."""
    real = getattr(target, name)
    patch.setattr(target, name, lambda *args, **options: change(real, *args, **options))


def commits_are_not_fenced(patch):
    def append(real, bus, subject, data, expect=None):
        return real(bus, subject, data, None if ".log." in subject else expect)

    wrap(patch, MemoryBus, "append", append)


def the_lease_is_acknowledged_like_any_applied_message(patch):
    def judge(real, head, agent, message, **options):
        return Verdict.ACKNOWLEDGE if head and head.lease == message else real(head, agent, message, **options)

    wrap(patch, owner, "judge", judge)


def an_owner_reads_its_inbox_from_the_newest_message(patch):
    def scan(real, bus, stream, pattern, after, through=None):
        return real(bus, stream, pattern, max(after, (through or 1) - 1), through)

    wrap(patch, inbox, "scan", scan)


def a_repeated_start_is_applied_again(patch):
    def admit(real, draft, sequence, command):
        if isinstance(command, Start) and command.id in draft.thread.runs and draft.thread.runs[command.id].has_ended:
            draft.add(ev.RunQueued(command.id, command.input, command.fingerprint))
        real(draft, sequence, command)

    wrap(patch, admission, "admit", admit)


def everyone_gets_a_ticket(patch):
    async def take(real, *args):
        await real(*args)
        return True

    wrap(patch, Tickets, "take", take)


def an_unknown_outcome_is_retried(patch):
    patch.setattr(
        recovery, "_resolve", lambda draft, run, step, _: draft.add(ev.StepRetried(run.id, step.id, step.attempt + 1))
    )


def an_executor_forgets_an_unconfirmed_result(patch):
    async def forget(*_):
        return None

    patch.setattr(executor, "_deposit", forget)


def a_new_owner_does_not_ask_who_holds_a_step(patch):
    wrap(patch, courier.Courier, "run", lambda real, self, is_fresh: real(self, is_fresh=True))


def timers_are_not_armed(patch):
    async def forget(*_):
        return None

    patch.setattr(inbox.Inbox, "send_when_due", forget)


def the_projector_passes_over_cancellations(patch):
    def without(commit):
        return structs.replace(
            commit, events=tuple(each for each in commit.events if not isinstance(each, ev.RunCancelled))
        )

    wrap(patch, projection, "project", lambda real, logged: real(rows.Logged(at, without(each)) for at, each in logged))


def a_hook_is_asked_again_once_it_has_ruled(patch):
    def hear(real, draft, run, id, question):
        if (step := run.steps.get(id)) is not None and step.state == "completed" and step.attempt == 1:
            run.open[id] = None
            return draft.add(ev.StepRetried(run.id, id, 2))
        return real(draft, run, id, question)

    wrap(patch, hooks, "hear", hear)


def a_parallel_tools_change_is_dropped(patch):
    def merge(real, draft, run, step, change):
        return real(draft, run, step, () if step.endswith(".2") else change)

    wrap(patch, state, "_merge", merge)


def a_change_is_merged_twice(patch):
    wrap(patch, state, "_merge", lambda real, *args: [real(*args), real(*args)])


def an_allowance_leaves_out_the_input(patch):
    wrap(patch, budgets, "allowance", lambda real, run, budget, _: real(run, budget, -1000))


def a_pause_is_ignored(patch):
    wrap(patch, recovery, "may_move", lambda real, run: real(run) or not run.is_parked)


def a_waiting_call_is_sent_with_no_result(patch):
    wrap(patch, window, "visible", lambda real, thread, since, until=None: real(thread, since, until or 10**6))


def letters_count_as_sent_before_they_are_stored(patch):
    async def send(real, *args):
        sending.append(asyncio.create_task(real(*args)))
        return []

    sending = []
    wrap(patch, post, "send", send)


def a_child_is_not_cancelled_with_its_parent(patch):
    def for_step(real, *args):
        return [letter for letter in real(*args) if not isinstance(letter.content, Cancel)]

    wrap(patch, letters, "for_step", for_step)


def a_childs_question_is_not_relayed(patch):
    wrap(patch, children, "hear", lambda real, draft, notice: isinstance(notice, Asked) or real(draft, notice))


def a_replay_hands_over_results_by_their_place(patch):
    wrap(
        patch, Replay, "__init__", lambda real, self, run, *args: run.progress.finished.sort() or real(self, run, *args)
    )


def each_child_gets_the_whole_budget(patch):
    patch.setattr(budgets, "share", lambda run, budget, ways: budget)


def timers_fire_at_once(patch):
    patch.setattr(inbox.Inbox, "send_when_due", inbox.Inbox.send)


OF_TREES = {
    letters_count_as_sent_before_they_are_stored: "every letter is sent",
    a_child_is_not_cancelled_with_its_parent: "a tree ends with its root",
    a_childs_question_is_not_relayed: "shown at the root",
    a_replay_hands_over_results_by_their_place: "replay is the same",
    each_child_gets_the_whole_budget: "a tree is within budget",
    timers_fire_at_once: "no timer is early",
}
RULES = OF_TREES | {
    commits_are_not_fenced: "one writer",
    the_lease_is_acknowledged_like_any_applied_message: "no thread stranded",
    an_owner_reads_its_inbox_from_the_newest_message: "commands in order, once",
    a_repeated_start_is_applied_again: "commands in order, once",
    everyone_gets_a_ticket: "at most once",
    an_unknown_outcome_is_retried: "a retry needs a decision",
    an_executor_forgets_an_unconfirmed_result: "an agent's death is free",
    a_new_owner_does_not_ask_who_holds_a_step: "an agent's death is free",
    timers_are_not_armed: "no thread stranded",
    the_projector_passes_over_cancellations: "projection equals fold",
    a_hook_is_asked_again_once_it_has_ruled: "a ruling is final",
    a_parallel_tools_change_is_dropped: "each change once",
    a_change_is_merged_twice: "each change once",
    an_allowance_leaves_out_the_input: "within budget",
    a_pause_is_ignored: "a pause holds",
    a_waiting_call_is_sent_with_no_result: "valid requests",
}

# For the rules that few seeds catch, one that did. If a change spoils it, the search goes on from the start.
TRIED_FIRST = {
    letters_count_as_sent_before_they_are_stored: 354,
    each_child_gets_the_whole_budget: 534,
    a_new_owner_does_not_ask_who_holds_a_step: 108,
    a_waiting_call_is_sent_with_no_result: 16,
}


@pytest.mark.parametrize("break_rule", RULES, ids=lambda rule: rule.__name__)
def test_a_broken_rule_is_caught(monkeypatch, break_rule):
    break_rule(monkeypatch)
    others = set()
    # Only in every fourth seed do agents alone die.
    seeds = range(0, MAX_SEEDS, 4 if RULES[break_rule] == "an agent's death is free" else 1)
    if break_rule in OF_TREES:
        seeds = range(TREES_EVERY - 1, TREES_EVERY * MAX_SEEDS, TREES_EVERY)
    for seed in sorted(seeds, key=lambda seed: seed != TRIED_FIRST.get(break_rule)):
        try:
            simulate(seed)
        except BrokenPromiseError as broken:
            if broken.promise == RULES[break_rule]:
                return
            others.add(broken.promise)
    pytest.fail(f"No seed broke the promise {RULES[break_rule]!r}. They broke: {others or 'nothing'}.")
