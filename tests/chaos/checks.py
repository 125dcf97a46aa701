"""The promises. Each check yields a sentence for every breach of its own."""

from collections import Counter, defaultdict

from threadline.core.events import RunQueued

BREACHES_SHOWN = 5


def every_run_is_accepted_and_ends(evidence):
    """A run may fail only by losing all its attempts at a model call. Unknown outcomes have been resolved by now."""
    accepted = set(evidence.accepted)
    for order in evidence.orders:
        run = evidence.runs.get(order.id)
        if order not in accepted:
            yield f"{order.id} was never accepted."
        elif run is None:
            yield f"{order.id} was accepted, and is not in the log."
        elif not run.has_ended:
            held_by = [item.kind for item in run.waiting] or run.waiting_for or "nothing"
            yield f"{order.id} on {run.thread} is still {run.status}, and waits for {held_by}."
        elif run.status != "completed" and (run.error is None or run.error.code != "lost"):
            yield f"{order.id} is {run.status}: {run.error}."


def runs_are_queued_once_and_in_order(evidence):
    queued = Counter(event.run for event in evidence.events if isinstance(event, RunQueued))
    yield from (f"{run} was queued {count} times." for run, count in queued.items() if count > 1)
    places, threads = {run: place for place, run in enumerate(queued)}, defaultdict(list)
    for order in evidence.accepted:
        if order.id in places:
            threads[order.thread].append(order.id)
    for thread, sent in threads.items():
        if sent != sorted(sent, key=places.get):
            yield f"{thread} has its runs in another order than {sent}."


def customers_saw_what_the_log_says(evidence):
    for id, run in evidence.runs.items():
        if run.has_ended and evidence.told.get(id) != run:
            yield f"The log has {run}, and its customer saw {evidence.told.get(id)}."


def no_refund_is_doubled(evidence):
    yield from (f"{order} has {rows} rows in the ledger." for order, rows in evidence.ledger.items() if rows > 1)


def every_completed_refund_has_its_row(evidence):
    for order in evidence.orders:
        run = evidence.runs.get(order.id)
        if run is not None and run.status == "completed" and order.approve is not False:
            if order.id not in evidence.ledger:
                yield f"{order.id} completed, and has no row in the ledger."
            if run.output != f"Refunded {order.id}.":
                yield f"{order.id} completed with {run.output!r}."


def no_denied_refund_is_paid(evidence):
    for order in evidence.orders:
        if order.approve is False and order.id in evidence.ledger:
            yield f"{order.id} was denied, and has a row in the ledger."


def postgres_has_every_commit_byte_for_byte(evidence):
    for sequence in sorted({sequence for sequence, _, _ in set(evidence.log) ^ set(evidence.commit_rows)}):
        yield f"Postgres and the log differ at sequence {sequence}."


def postgres_has_the_runs_of_the_fold(evidence):
    folded = {id: _as_row(run) for id, run in evidence.runs.items()}
    for id in sorted(folded.keys() | evidence.run_rows.keys()):
        if folded.get(id) != evidence.run_rows.get(id):
            yield f"{id} is {folded.get(id)} in the fold, and {evidence.run_rows.get(id)} in Postgres."


def _as_row(run):
    code = run.error and run.error.code
    return (run.thread, run.status, run.output, code, run.usage.input_tokens, run.usage.output_tokens)


def the_inbox_drains(evidence):
    yield from (f"The inbox still holds {subject}." for subject in evidence.inbox)


def no_process_fails_by_itself(evidence):
    """The stack says nothing of the deaths that it is asked for."""
    for source, line in evidence.output:
        if source == "stack" or "Traceback" in line:
            yield f"{source} printed: {line[:300]}"


CHECKS = (
    every_run_is_accepted_and_ends,
    runs_are_queued_once_and_in_order,
    customers_saw_what_the_log_says,
    no_refund_is_doubled,
    every_completed_refund_has_its_row,
    no_denied_refund_is_paid,
    postgres_has_every_commit_byte_for_byte,
    postgres_has_the_runs_of_the_fold,
    the_inbox_drains,
    no_process_fails_by_itself,
)


def breaches(evidence, checks=CHECKS):
    """By check, for those that fail."""
    return {check: found for check in checks if (found := list(check(evidence)))}


def report(checks, evidence):
    """Prints a line for each check, and says whether all held."""
    found = breaches(evidence, checks)
    for check in checks:
        print(f"{'FAILED' if check in found else 'ok':>6}  {check.__name__.replace('_', ' ')}")
        for breach in found.get(check, [])[:BREACHES_SHOWN]:
            print(f"{'':10}{breach}")
    return not found
