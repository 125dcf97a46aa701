"""`threadline replay` and `fork`, against a real stack."""

import json
import re
import shutil

import pytest

from tests.cli.command import Terminal, threadline
from tests.replay.shop import script
from tests.support.provider import ScriptedProvider
from threadline import connect
from threadline_cli.stack.supervisor import LocalStack

APP = """
from pathlib import Path
from threadline import Agent, App, tool, workflow

def note(line):
    with Path(__file__).with_name("ledger").open("a") as ledger:
        print(line, file=ledger)
    return "Done."

@tool(read_only=True)
def look_up(order: str) -> str:
    return f"Order {order} cost 49"

@tool
def refund(order: str, amount: int) -> str:
    return note(f"refund {order} {amount}")

@tool
def email(order: str) -> str:
    return note(f"email {order}")

support = Agent("support", "Be brief and kind.", tools=[look_up, refund, email])

@workflow
async def desk(ctx, order: str):
    answer = await ctx.call(support, order)
    return answer

app = App(support, desk)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    with ScriptedProvider(script) as provider:
        (folder / "app.py").write_text(APP)
        config = {"default_model": "generic.m", "generic": {"base_url": provider.base_url}}
        (folder / "threadline.yaml").write_text(json.dumps(config))
        unneeded = dict.fromkeys(("memory", "projector"), 0)
        with LocalStack(folder, replicas=unneeded, env={"THREADLINE_DRAIN_SECONDS": "0"}) as stack:
            with connect(stack.nats_url) as client:
                client.run("desk", "17", thread="d")
                for order in "12345":
                    client.run("support", order, thread=f"s{order}")
            yield folder


@pytest.fixture
def elsewhere(folder, tmp_path):
    """The app with one edit, in a folder that has no stack."""

    def elsewhere(old, new):
        shutil.copy(folder / "threadline.yaml", tmp_path)
        (tmp_path / "app.py").write_text(APP.replace(old, new))
        return tmp_path

    return elsewhere


def bus_of(folder):
    return {"THREADLINE_NATS_URL": json.loads((folder / ".threadline/stack.json").read_text())["nats_url"]}


def test_a_thread_replays_clean(folder):
    done = threadline(folder.parent, "replay", "d", "--dir", folder.name)
    assert (done.returncode, done.stdout) == (0, "Today's code does the same as the record: 7 steps in 2 threads.\n")


def test_a_file_needs_no_server_and_a_changed_word_exits_1(folder, elsewhere):
    changed = elsewhere("kind", "rude")
    (changed / "bug.jsonl").write_text(threadline(folder, "export", "d").stdout)
    done = threadline(changed, "replay", "bug.jsonl")
    assert (done.returncode, done.stderr) == (1, "")
    assert "- Be brief and kind.\n+ Be brief and rude.\n" in done.stdout


async def test_a_breakpoint_stops_in_the_workflow(folder, elsewhere):
    with Terminal(
        elsewhere("    return answer", "    breakpoint()\n    return answer"), "replay", "d", **bus_of(folder)
    ) as terminal:
        await terminal.shows("(Pdb)")
        terminal.type("p answer.upper()\nc\n")
        await terminal.shows("ORDER 17 COST 49")
        assert await terminal.exit_code() == 0


def test_many_threads_are_grouped_by_their_first_difference(folder, elsewhere):
    done = threadline(elsewhere("kind", "rude"), "replay", "--agent", "support", "--last", "4", **bus_of(folder))
    assert (done.returncode, done.stdout.count("+ Be brief and rude.")) == (1, 1)
    assert done.stdout.startswith("4 threads: ")
    assert done.stdout.endswith("4 of 4 threads differ, in 1 way.\n")


def test_several_processes_give_the_report_of_one(folder, elsewhere):
    changed, command = elsewhere("kind", "rude"), ("replay", "--agent", "desk", "--json", "--jobs")
    one, two = (threadline(changed, *command, jobs, **bus_of(folder)) for jobs in "12")
    assert (two.returncode, two.stdout) == (1, one.stdout)
    assert re.fullmatch(r"(\d+ of \d+\n)*", two.stderr)  # A slow replay tells how far it has got.
    assert "Be brief and rude." in two.stdout


@pytest.mark.parametrize(
    ("line", "code", "words"), [("import os; os._exit(9)", 1, "--jobs 1"), ("1 / 0", 2, "ZeroDivisionError")]
)
def test_a_process_that_cannot_replay_says_so(folder, elsewhere, line, code, words):
    broken = elsewhere("app = App", f"{line}\napp = App")
    done = threadline(broken, "replay", "--agent", "support", "--jobs", "2", **bus_of(folder))
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (code, "", False)
    assert words in done.stderr


def test_another_model_is_compared_and_its_new_call_is_not_executed(folder):
    ledger = (folder / "ledger").read_text()
    same = threadline(folder, "replay", "d", "--live-model", "--json")
    other = threadline(folder, "replay", "d", "--live-model", "--model", "generic.stingy", COLUMNS="200")
    assert (same.returncode, json.loads(same.stdout)["runs"][0]["alike"], other.returncode) == (0, True, 1)
    assert "Stopped at refund(amount=5, order='17')" in other.stdout
    assert "Recorded: 30 in, 15 out. Live: 20 in, 10 out." in other.stdout
    assert (folder / "ledger").read_text() == ledger


def test_a_fork_repeats_nothing_and_asks_before_anything_new(folder):
    ledger = (folder / "ledger").read_text()
    same = threadline(folder, "fork", "s1", "--at", "2")
    edited = threadline(folder, "fork", "s1", "--message", "99", "--to", "other")
    assert (same.returncode, same.stdout, edited.returncode) == (0, "Order 1 cost 49 Done. Done.\n", 3)
    assert "threadline answer other" in edited.stderr
    assert (folder / "ledger").read_text() == ledger


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["replay"], 2, "Name a THREAD"),
        (["replay", "d", "--model", "generic.m"], 2, "needs --live-model"),
        (["replay", "nowhere"], 1, "no thread 'nowhere'"),
        (["replay", "--agent", "nobody"], 1, "has no thread"),
        (["replay", "--agent", "nobody", "--jobs", "2"], 1, "has no thread"),
        (["replay", "d", "--jobs", "2"], 2, "threads of --agent"),
        (["fork", "d", "--state", "[]"], 2, "JSON object"),
    ],
)
def test_a_mistake_is_named(folder, arguments, code, words):
    done = threadline(folder, *arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert words in done.stderr
