"""A refund, a killed worker, and a check of each thing that the demo claims about them."""

import time

import psycopg

from examples.demo import app as shop
from examples.demo.screen import DemoError, check, heading, meanwhile, say
from examples.demo.stage import Stage
from threadline import BlockingClient, Entry, Run
from threadline_cli.stack.waiting import wait_until
from threadline_cli.terminal.timeline import call_text, print_row

THREAD = "order-17"
REQUEST = "My kettle arrived broken. Please refund order 17, for 49.00 dollars."
MODEL_SECONDS = 600
"""A small model on a busy laptop is slow."""
STEP_SECONDS = 30


class Story:
    def __init__(self, stage: Stage, client: BlockingClient) -> None:
        self._stage = stage
        self._client = client
        self._ledger, self._payment_begun, self._bank_answered = (
            stage.bank / file.name for file in (shop.LEDGER, shop.PAYMENT_BEGUN, shop.BANK_ANSWERED)
        )

    def tell(self) -> None:
        heading("A refund, and a crash in the middle of it")
        run = self._ask_for_refund()
        self._approve(run)
        victim = self._kill_worker(run)
        run = self._finish(run)

        heading(f"The events of the thread {THREAD}")
        entries = [entry for entry in self._client.events(THREAD) if isinstance(entry, Entry)]
        for entry in entries:
            print_row(entry)

        heading("Checked")
        self._check_workers(victim)
        self._check_ledger()
        self._check_postgres(run, len(entries))

    def _ask_for_refund(self) -> Run:
        say("customer", REQUEST)
        with meanwhile("The model is thinking"):
            run = self._client.run("support", REQUEST, thread=THREAD, wait=MODEL_SECONDS)
        if [(item.kind, item.tool) for item in run.waiting] != [("approval", "refund")]:
            raise DemoError(f"The model was to ask for one refund. {_state_of(run)}")
        say("agent", f"asks to call {call_text('refund', run.waiting[0].arguments or {})}")
        return run

    def _approve(self, run: Run) -> None:
        if self._payment_begun.exists():
            raise DemoError("The tool began before it was approved.")
        self._client.answer(THREAD, run.waiting[0].id, approve=True)
        say("manager", "approves it (the demo plays this part)")
        if not wait_until(self._payment_begun.exists, STEP_SECONDS):
            raise DemoError(f"The tool did not begin. {_state_of(self._client.get(THREAD, run.id))}")
        say("tool", "begins the payment")

    def _kill_worker(self, run: Run) -> str:
        victim = self._stage.owner()
        say("crash", f"{self._stage.kill_command} {victim}, the agent worker that owns this run", "bold red")
        self._stage.kill(victim)
        if self._ledger.exists() or self._client.get(THREAD, run.id).has_ended:
            raise DemoError("The tool had finished before the worker died.")
        self._bank_answered.touch()
        return victim

    def _finish(self, run: Run) -> Run:
        killed_at = time.monotonic()
        if wait_until(self._ledger.exists, STEP_SECONDS):
            say("tool", "completes the payment")
        with meanwhile("Another worker takes the thread over, and the model answers"):
            run = self._client.get(THREAD, run.id, wait=MODEL_SECONDS)
        if run.status != "completed":
            raise DemoError(f"The run did not complete. {_state_of(run)}")
        say("agent", f"{run.output} ({time.monotonic() - killed_at:.1f} s after the crash)", "bold")
        return run

    def _check_workers(self, victim: str) -> None:
        check(
            self._stage.died_of_sigkill(victim),
            f"Worker {victim} died of SIGKILL while the tool ran.",
            f"The worker {victim} was not seen to die of SIGKILL.",
        )
        workers = self._stage.workers()
        check(
            workers and victim not in workers,
            f"A different worker, {', '.join(workers)}, finished the run.",
            "No other worker is running.",
        )

    def _check_ledger(self) -> None:
        rows = self._ledger.read_text().splitlines() if self._ledger.exists() else []
        check(
            len(rows) == 1,
            f"The ledger has one row: {''.join(rows)}",
            f"The ledger has {len(rows)} rows, and should have one.",
        )

    def _check_postgres(self, run: Run, events: int) -> None:
        query = """
            select r.status, t.last_event,
                (select count(*) from steps s where s.thread = t.thread and s.kind = 'tool' and s.status = 'completed'),
                (select count(*) from messages m where m.thread = t.thread)
            from threads t join runs r using (tenant, thread)
            where t.thread = %s and r.run = %s
        """
        with psycopg.connect(self._stage.database_url, autocommit=True) as database:

            def read() -> tuple[object, ...]:
                return database.execute(query, [THREAD, run.id]).fetchone() or (None, 0, 0, 0)

            wait_until(lambda: read()[1] == events, STEP_SECONDS)
            status, projected, tool_calls, messages = read()
        check(
            (status, projected, tool_calls) == ("completed", events, 1),
            f"Postgres has the completed run: {projected} events, {messages} messages, {tool_calls} tool call.",
            f"Postgres has {projected} of {events} events and {tool_calls} tool calls, and the run is {status}.",
        )


def _state_of(run: Run) -> str:
    detail = run.error.message if run.error else run.output or run.waiting_for
    return f"The run is {run.status}: {detail or ' '.join(item.text for item in run.waiting) or run.phase}"
