"""What must hold at the end of every story. Each check compares the log with something that does not come from it."""

import asyncio
from collections import Counter
from functools import reduce

from tests.simulation import loop_checks, tree_checks
from tests.simulation.customers import STATUS_ORDER
from tests.simulation.record import BrokenPromiseError, Record, require
from tests.simulation.world import SUBJECTS
from threadline.core import events as ev
from threadline.core.commands import Answer, Cancel, Pause, Start
from threadline.core.patches import patched
from threadline.core.runs import view
from threadline.core.steps import (
    NOT_DONE,
    OVER_BUDGET,
    Ask,
    CallAgent,
    CallModel,
    Consult,
    Decision,
    Generate,
    HandOff,
    Summarise,
    ToolOutput,
    needs_ticket,
)
from threadline.core.values import digest
from threadline.past.recording import Recording
from threadline.store.snapshots import thaw
from threadline.store.subjects import route_of
from threadline_agent.replay import replay


def commands_apply_once_and_in_order(record):
    commands = list(record.commands())
    sent = list(dict.fromkeys(command.id for _, command in commands if isinstance(command, Start)))
    if any(event.parent for event in record.of(ev.RunQueued)):
        sent = [record.name]
    queued = [event.run for event in record.of(ev.RunQueued)]
    require(queued == sent[: len(queued)], "commands in order, once", f"{record.name} got {sent} and queued {queued}")
    started = [event.run for event in record.of(ev.RunStarted) if not event.overtakes]
    require(started == [run for run in queued if run in started], "commands in order, once", f"started {started}")
    rejected = Counter(event.sequence for event in record.of(ev.CommandRejected))
    require(set(rejected.values()) <= {1}, "commands in order, once", f"{record.name} rejected {rejected}")
    pauses = {event.effect.id for event in record.of(ev.StepStarted) if event.step.startswith("paused/")}
    for id, (_, decision) in record.thread.asked.items():
        if id in pauses:
            continue  # A Resume ends it, and names the run.
        answers = [each.decision for _, each in commands if isinstance(each, Answer) and each.waiting == id]
        require(decision in (None, *answers[:1]), "commands in order, once", f"{id} took {decision} of {answers}")


def nothing_is_stranded(record):
    require(not record.thread.queue, "no thread stranded", f"{record.name} has not ended {record.thread.queue}")
    left = [each for each in record.mail if record.world.server.stream(SUBJECTS.INBOX).get(each.sequence)]
    require(not left, "no thread stranded", f"{record.name} still has {left}")


def no_command_is_lost(record):
    for sequence, command in record.commands():
        applied = next((commit for commit in record.commits if commit.cursor >= sequence), None)
        if command is None:
            require(sequence in record.thread.rejections, "no command lost", f"{sequence} got no rejection")
            continue
        require(applied, "no command lost", f"{record.name} never applied {command}")
        thread = record.fold(applied.number).thread
        match command:
            case Start():
                require(command.id in thread.runs, "no command lost", command)
            case Cancel():
                require(thread.runs[command.run].is_over, "no command lost", command)
            case Pause():
                steps = [each for each in applied.events if isinstance(each, ev.StepEvent) and each.run == command.run]
                run, was_paused = thread.runs[command.run], any(each.step.startswith("paused/") for each in steps)
                is_taken = was_paused or run.is_over or run.asking("paused")
                require(is_taken or sequence in thread.rejections, "no command lost", command)
            case Answer():
                is_taken = thread.asked[command.waiting][1] == command.decision
                require(is_taken or sequence in thread.rejections, "no command lost", command)


def effects_follow_their_committed_intent(record):
    for act in record.acts:
        events = record.before(act)
        intents = [
            event for event in events if isinstance(event, ev.StepStarted | ev.StepRetried) and event.step == act.step
        ]
        require(len(intents) >= act.attempt, "intent first", act)
        effect = intents[0].effect
        is_model = isinstance(effect, CallModel | Summarise)
        expected = effect.digest if is_model else record.address.key(act.run, act.step)
        if isinstance(effect, Generate):
            expected = digest((effect.prompt, effect.messages))
        require(act.detail == expected, "intent first", f"{act} is not what was recorded")
        if act.name == "refund":
            approval = ev.StepCompleted(act.run, f"{act.step}/approval", Decision(approve=True))
            require(approval in events, "intent first", f"{act} was not approved")


def a_ticketed_tool_runs_once_for_each_decision(record):
    ticketed = {(event.run, event.step) for event in record.of(ev.StepStarted) if needs_ticket(event.effect)}
    done = Counter((act.run, act.step, act.attempt) for act in record.acts if (act.run, act.step) in ticketed)
    require(set(done.values()) <= {1}, "at most once", f"{record.name} ran {done.most_common(1)}")
    for retry in record.of(ev.StepRetried):
        if (retry.run, retry.step) in ticketed:
            earlier = record.events[: record.events.index(retry)]
            by_person = ev.StepCompleted(
                retry.run, f"{retry.step}/unknown/{retry.attempt - 1}", Decision(resolve="retry")
            )
            inquiry = (retry.run, f"{retry.step}/reconcile/{retry.attempt - 1}", NOT_DONE)
            findings = [(each.run, each.step, each.error.code) for each in earlier if isinstance(each, ev.StepFailed)]
            require(by_person in earlier or inquiry in findings, "a retry needs a decision", retry)
            was_done = (retry.run, retry.step, retry.attempt - 1) in done
            require(by_person in earlier or not was_done, "at most once", f"reconcile allowed {retry} of what was done")


def the_log_tells_the_truth_about_tools(record):
    done = {(act.run, act.step) for act in record.acts}
    delegated = tree_checks.effects_of(record, CallAgent | HandOff)
    for event in (each for each in record.of(ev.StepCompleted) if (each.run, each.step) not in delegated):
        if isinstance(event.result, ToolOutput) and event.result.text != "supplied":
            step = event.step.partition("/")[0]
            is_true = (event.run, step) in done and event.result.text.split()[1] == record.address.key(event.run, step)
            require(is_true, "results are real", event)
    for event in record.of(ev.StepSkipped):
        require((event.run, event.step) not in done, "results are real", f"{event} ran")


def an_agents_death_repeats_nothing_and_loses_nothing(record):
    if not record.world.only_agents_die:
        return
    done = Counter((act.run, act.step) for act in record.acts)
    require(set(done.values()) <= {1}, "an agent's death is free", f"{record.name} repeated {done.most_common(1)}")
    # An attempt may be lost only if its owner died before sending it, and then it is one that is safe to repeat.
    attempts, begun = Counter(), {(act.run, act.step, act.attempt) for act in record.acts}
    for event in record.of(ev.StepLost):
        attempts[event.run, event.step] += 1
        require(
            (event.run, event.step, attempts[event.run, event.step]) not in begun, "an agent's death is free", event
        )
    doubts = [each for each in record.of(ev.StepStarted) if "/unknown/" in each.step or "/reconcile/" in each.step]
    # What a person, a hook or a limit decides fails a run whether or not anything died.
    is_plain = record.world.app.is_plain and not record.world.has_trees
    decided = ("denied",) if is_plain else ("denied", "expired", "blocked", "busy", "timeout", OVER_BUDGET)
    failures = [each for each in record.of(ev.RunFailed) if each.error.code not in decided]
    require(not doubts and not failures, "an agent's death is free", doubts or failures)


def customers_are_never_told_something_older(record):
    for customer in record.world.customers:
        if customer.thread == record.name:
            # One that is paused before it starts is `waiting`, and then `queued` again.
            unpaused = [run for run in customer.told if [item.kind for item in run.waiting] != ["paused"]]
            progress = [STATUS_ORDER[run.status] for run in unpaused]
            require(progress == sorted(progress), "never staler", [run.status for run in customer.told])
            final = view(record.thread, record.agent, record.thread.runs[customer.run])
            require(customer.told[-1] == final, "never staler", f"{customer.told[-1]} is not {final}")


def copies_equal_the_fold(record):
    rows, thread = record.world.tables.rows, record.thread
    commits = [each for each in record.world.tables.commits if each.subject == SUBJECTS.log(record.address)]
    require(commits == record.stored, "projection equals fold", f"{record.name}'s commits differ")
    projected = {row.run: (row.state, row.output, row.error) for row in rows.runs.values() if row.thread == record.name}
    folded = {run.id: (run.state, run.output, run.error) for run in thread.runs.values()}
    require(projected == folded, "projection equals fold", f"{projected} is not {folded}")
    steps = [row for row in rows.steps.values() if row.thread == record.name]
    require(all(row.status in ("completed", "failed") for row in steps), "projection equals fold", steps)
    tokens = sum(row.input_tokens or 0 for row in steps) - sum(run.usage.input_tokens for run in thread.runs.values())
    require(not tokens and not rows.waiting, "projection equals fold", rows.waiting or "the usage differs")
    state = reduce(patched, (row.patch for row in rows.state_changes if row.thread == record.name), {})
    require(state == thread.state, "projection equals fold", f"{state} is not {thread.state}")
    for stored in record.world.server.history.get(SUBJECTS.SNAPSHOTS, ()):
        if (saved := thaw(stored.data)).thread.address == record.address:
            require(saved == record.fold(saved.number), "snapshot equals fold", f"at commit {saved.number}")


def the_record_replays_clean(record):
    """The hooks here throw dice, so the record says what they decided."""
    recordings = [Recording(record.address, record.commits)]
    difference = asyncio.run(replay(recordings, record.world.app.agents, recorded_hooks=True)).difference
    require(difference is None, "replay equals record", difference and difference.text())


SAFETY = (
    commands_apply_once_and_in_order,
    effects_follow_their_committed_intent,
    a_ticketed_tool_runs_once_for_each_decision,
    the_log_tells_the_truth_about_tools,
    an_agents_death_repeats_nothing_and_loses_nothing,
    *loop_checks.ALL,
)
PROGRESS = (nothing_is_stranded, no_command_is_lost, customers_are_never_told_something_older, copies_equal_the_fold)


def check(world):
    names = [customer.thread for customer in world.customers]
    names += [route_of(each.subject).address.thread for each in world.server.history.get(SUBJECTS.INBOX, ())]
    world.records = {name: Record(world, name) for name in dict.fromkeys(names)}
    records = world.records.values()
    of_trees = tree_checks.SAFETY + tree_checks.PROGRESS if world.has_trees else ()
    for promise in SAFETY + of_trees + PROGRESS + (the_record_replays_clean,):
        for record in records:
            promise(record)
        if promise is no_command_is_lost and world.errors:
            raise BrokenPromiseError("no error", repr(world.errors[0])) from world.errors[0]
    for record in records:
        world.tally.update(ev.type_of(event) for event in record.events)
        effects = [event.effect for event in record.of(ev.StepStarted)]
        world.tally.update(f"step {effect.__struct_config__.tag}" for effect in effects)
        world.tally.update(f"relayed {each.reason}" for each in effects if isinstance(each, Ask) and each.origin)
        world.tally.update(f"depth {event.parent.depth}" for event in record.of(ev.RunQueued) if event.parent)
        world.tally.update(f"hook {effect.phase}" for effect in effects if isinstance(effect, Consult))
        world.tally.update(f"ask {effect.reason}" for effect in effects if isinstance(effect, Ask))
        world.tally.update(f"failure {event.error.code}" for event in record.of(ev.StepFailed | ev.RunFailed))
        world.tally.update(f"steer {event.overtakes}" for event in record.of(ev.RunStarted) if event.overtakes)
        world.tally["takeovers"] += sum(commit.claims > 0 for commit in record.commits)
    world.tally["snapshots"] += len(world.server.history.get(SUBJECTS.SNAPSHOTS, ()))
