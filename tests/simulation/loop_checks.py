"""The promises of hooks, state, budgets, compaction and pauses."""

from collections import Counter

from tests.simulation.app import AGENT
from tests.simulation.record import require
from threadline.core import events as ev
from threadline.core.steps import Decision, Ruling, ToolOutput


def a_recorded_hook_never_runs_again(record):
    for hearing in (each for each in record.world.app.hearings if each.thread == record.name):
        steps = (event for event in record.before(hearing) if isinstance(event, ev.StepEvent))
        recorded = [type(event) for event in steps if record.address.key(event.run, event.step) == hearing.key]
        require(ev.StepStarted in recorded, "intent first", hearing)
        require(not hearing.saw_its_own_change, "a ruling is final", hearing)
        # A worker that was frozen or cut off may begin a hook before it learns that it has been replaced.
        require(ev.StepCompleted not in recorded or not record.world.only_agents_die, "a ruling is final", hearing)


def each_change_to_the_state_is_made_once(record):
    if record.world.app.is_plain:
        return
    results = {}
    for event in record.of(ev.StepCompleted | ev.StepHeld):
        results.setdefault(record.address.key(event.run, event.step), event.result)
    by_hooks = [key for key, result in results.items() if isinstance(result, Ruling)]
    by_tools = [key for key, result in results.items() if isinstance(result, ToolOutput) and result.text[:4] == "done"]
    state, made = record.thread.state, Counter(by_hooks + by_tools)
    kept = Counter(state.get("trail", ()))
    require(kept == made, "each change once", f"{record.name} lost {made - kept} and gained {kept - made}")
    is_counted = state.get("calls", 0) == len(by_tools)
    require(is_counted or record.of(ev.StateConflicted), "each change once", f"{record.name} hid a conflict")


def spending_stays_within_the_budget(record):
    if (budget := record.world.app.agents[AGENT].budget) is None or record.world.has_trees:
        return
    # What an attempt spent is unknown if it was lost, which is the limit that the docs state.
    given_up = {(each.run, each.step) for each in record.of(ev.StepFailed) if each.error.code in ("lost", "outdated")}
    for run in record.thread.runs:
        acts = [act for act in record.acts if act.run == run and (run, act.step) not in given_up]
        spent = sum({act.step: act.tokens for act in sorted(acts, key=lambda act: act.attempt)}.values())
        answers = [each for each in record.of(ev.StepCompleted) if each.run == run and each.step.endswith("/budget")]
        added = sum(budget.tokens if each.result == Decision(True) else each.result.tokens or 0 for each in answers)
        require(spent <= budget.tokens + added, "within budget", f"{run} spent {spent} of {budget.tokens} + {added}")


def every_request_is_a_valid_conversation(record):
    for act in record.acts:
        require(act.flaw is None, "valid requests", act)


def a_paused_run_starts_no_step(record):
    paused = set()
    for event in record.of(ev.StepStarted | ev.StepRetried | ev.StepCompleted | ev.StepFailed):
        is_start = isinstance(event, ev.StepStarted | ev.StepRetried)
        if event.step.startswith("paused/"):
            (paused.add if is_start else paused.remove)(event.run)
        else:
            is_news = event.step.startswith("parked/") or "/asks/" in event.step
            require(not is_start or event.run not in paused or is_news, "a pause holds", event)


ALL = (
    a_recorded_hook_never_runs_again,
    each_change_to_the_state_is_made_once,
    spending_stays_within_the_budget,
    every_request_is_a_valid_conversation,
    a_paused_run_starts_no_step,
)
