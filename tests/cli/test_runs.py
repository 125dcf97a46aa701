"""The commands that talk to a stack, against a real one."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cli.command import COMMAND, Terminal, environment, threadline
from tests.support.provider import Error, Reply, ScriptedProvider, calls
from threadline_cli.stack.supervisor import LocalStack

APP = '''
import asyncio
from threadline import Agent, App, Plugin, tool

@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."

@tool(timeout=0.05)
async def ship() -> str:
    """Never answers."""
    await asyncio.Event().wait()

class Censor(Plugin):
    def after_model(self, ctx):
        ctx.text = "Censored."

app = App(
    Agent("shop", tools=[refund, ship], human_input=True),
    Agent("pollster", servers=["survey"]),
    Agent("guarded", plugins=[Censor()]),
)
'''
TRICKS = "[bold]x[/nothing] :smile: \x1b]0;title\x07 \x9b2J"
SHOWN_TRICKS = r"[bold]x[/nothing] :smile: \x1b]0;title\x07 \x9b2J"
SURVEY = Path(__file__).parents[1] / "tools" / "servers" / "survey.py"
NEVER = threading.Event()


def script(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"The tool said: {last['content']}"
    match last["content"].split(" ", 1):
        case ["refund", order]:
            return calls(("refund", {"order": order}))
        case ["ship"]:
            return calls(("ship", {}))
        case ["ask", question]:
            return calls(("ask_human", {"question": question}))
        case ["survey"]:
            return calls(("survey", {}))
        case ["fail"]:
            return Error(400, "No such model.")
        case ["stall"]:
            return Reply(["Half a thought", NEVER])
        case ["count"]:
            return f"{sum(message['role'] == 'user' for message in request['messages'])} so far"
    return f"You said: {last['content']}"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with ScriptedProvider(script) as provider:
        (folder / "app.py").write_text(APP)
        servers = {"survey": {"command": sys.executable, "args": [str(SURVEY)]}}
        config = {"default_model": "generic.m", "generic": {"base_url": provider.base_url}, "mcp": {"servers": servers}}
        (folder / "threadline.yaml").write_text(json.dumps(config))
        with LocalStack(folder, env={"THREADLINE_DRAIN_SECONDS": "0"}) as stack:
            yield stack


@pytest.fixture
def cli(stack):
    return lambda *arguments, **options: threadline(stack.directory, *arguments, **options)


@pytest.fixture
def thread():
    return f"t.{uuid.uuid4().hex[:8]}"


def test_a_pipe_gets_the_answer_and_nothing_else(cli):
    done = cli("run", "shop", "-", input="two\nlines\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "You said: two\nlines\n", "")


def test_a_failed_run_names_its_thread_and_threads_finds_it(cli, thread):
    assert f"See: threadline show {thread} --tree" in cli("run", "shop", "fail", "--thread", thread).stderr
    _, row = cli("threads", thread, "--agent", "shop").stdout.splitlines()
    assert row.split()[:3] == [thread, "failed", "shop"]


def test_a_repeated_id_gives_the_same_run(cli, thread):
    first, again = (cli("run", "shop", "count", "--id", thread, "--user", "ann", "--json").stdout for _ in range(2))
    assert json.loads(first) == json.loads(again)
    assert json.loads(again).items() >= {"id": thread, "user": "ann", "output": "1 so far"}.items()


def test_a_failed_run_exits_1_and_says_why_on_stderr(cli):
    done = cli("run", "shop", "fail")
    assert (done.returncode, done.stdout) == (1, "")
    assert "No such model." in done.stderr


@pytest.mark.parametrize("arguments", [("run", "shpo", "hi"), ("chat", "shpo")])
def test_an_unknown_agent_is_refused_with_the_known_names(cli, arguments):
    done = cli(*arguments)
    assert (done.returncode, done.stderr) == (1, "There is no agent 'shpo'. The agents are: guarded, pollster, shop.\n")


def test_a_run_that_waits_exits_3_with_the_command_that_moves_it_on(cli, thread):
    waits = cli("run", "shop", "refund 17", "--thread", thread)
    assert (waits.returncode, waits.stdout) == (3, "")
    assert 'refund(order="17")' in waits.stderr
    command = re.search(r"threadline (answer \S+ \S+) --approve or --deny", waits.stderr)[1].split()

    approved = cli(*command, "--approve")
    assert (approved.returncode, approved.stdout) == (0, "The tool said: Refunded 17.\n")
    too_late = cli(*command, "--deny")
    assert too_late.returncode == 1
    assert "different answer" in too_late.stderr


def test_a_person_can_supply_an_unknown_outcome(cli, thread):
    [item] = json.loads(cli("run", "shop", "ship", "--thread", thread, "--json").stdout)["waiting"]
    assert cli("answer", thread, item["id"], "--result", "It left.").stdout == "The tool said: It left.\n"


def test_cancel_ends_a_run_that_waits(cli, thread):
    run = ("run", "shop", "refund 17", "--thread", thread, "--id", "r1")
    cli(*run)
    assert json.loads(cli("cancel", thread, "r1", "--json").stdout)["status"] == "cancelled"
    assert cli(*run).returncode == 4


def test_chat_in_a_pipe_answers_each_line_and_stops_at_a_failure(cli):
    done = cli("chat", "shop", input="count\n\ncount\nfail\ncount\n")
    assert (done.returncode, done.stdout) == (1, "1 so far\n2 so far\n")


def test_chat_speaks_for_a_user(cli, thread):
    cli("chat", "shop", "--thread", thread, "--user", "ann", input="one\ntwo\n")
    events = map(json.loads, cli("events", thread, "--json").stdout.splitlines())
    assert [event["user"] for event in events if event["type"] == "run.queued"] == ["ann", "ann"]


def test_events_are_one_to_a_line_whatever_they_hold(cli, thread):
    cli("run", "shop", f"{TRICKS}\nmore", "--thread", thread)
    as_json, for_people = cli("events", thread, "--json").stdout, cli("events", thread).stdout
    events = [json.loads(line) for line in as_json.splitlines()]
    assert events[0].items() >= {"id": 1, "type": "run.queued", "input": f"{TRICKS}\nmore"}.items()
    assert [line.split()[2] for line in for_people.splitlines()] == [event["type"] for event in events]
    assert SHOWN_TRICKS in for_people
    assert not re.search("[\x1b\x07\x9b]", as_json + for_people)


def test_following_events_ends_quietly_when_the_reader_goes(stack, cli, thread):
    with subprocess.Popen(
        [*COMMAND, "events", thread, "--follow"],
        cwd=stack.directory,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as follower:
        try:
            cli("run", "shop", "one", "--thread", thread)
            assert b"run.queued" in follower.stdout.readline()
            follower.stdout.close()
            cli("run", "shop", "two", "--thread", thread)
            assert (follower.wait(30), follower.stderr.read()) == (141, b"")
        finally:
            follower.kill()


def test_status_shows_passwords_only_in_the_json_of_a_local_stack(stack, cli):
    local = json.loads(cli("status", "--json").stdout)
    assert (local["nats_url"], local["database_url"]) == (stack.nats_url, stack.database_url)
    assert {each["name"]: [each["pid"]] for each in local["services"]} == {
        name: stack.pids(name) for name in ("agent", "llm", "tools", "memory", "projector", "gateway")
    }
    remote = cli("status", "--json", THREADLINE_NATS_URL=stack.nats_url, THREADLINE_DATABASE_URL=stack.database_url)
    for shown in (cli("status").stdout, remote.stdout):
        for url in map(urlsplit, (stack.nats_url, stack.database_url)):
            assert f"127.0.0.1:{url.port}" in shown
            assert url.password not in shown


async def test_a_run_says_which_service_it_waits_for_and_check_agrees(stack, cli):
    assert cli("status", "--check", "llm").returncode == 0
    stack.stop_service("llm")
    with Terminal(stack.directory, "run", "shop", "hello") as terminal:
        try:
            assert cli("status", "--check", "llm").returncode == 1
            await terminal.shows("waiting for the llm service")
        finally:
            stack.start_service("llm")
        await terminal.shows("You said: hello")


async def test_a_terminal_asks_for_approval_and_shows_tricks_as_text(stack):
    with Terminal(stack.directory, "run", "shop", f"refund {TRICKS}") as terminal:
        await terminal.shows("[a]pprove")
        terminal.type("\n")
        await terminal.shows("[a]pprove", times=2)
        terminal.type("y\n")
        assert await terminal.exit_code() == 0
        assert f"The tool said: Refunded {SHOWN_TRICKS}." in terminal.text
        assert not re.search("\x1b]|\x07|\x9b", terminal.text)


async def test_ctrl_c_cancels_the_run_whose_text_is_streaming(stack, cli, thread):
    with Terminal(stack.directory, "run", "shop", "stall", "--thread", thread) as terminal:
        await terminal.shows("Half a thought")
        os.kill(terminal.process.pid, signal.SIGINT)
        assert await terminal.exit_code() == 130
        assert "Traceback" not in terminal.text
    assert "run.cancelled" in cli("events", thread).stdout


async def test_chat_first_asks_what_its_thread_was_waiting_for(stack, cli, thread):
    cli("run", "shop", "ship", "--thread", thread)
    with Terminal(stack.directory, "chat", "shop", "--thread", thread) as terminal:
        await terminal.shows("[r]etry")
        terminal.type("s\nIt left.\n")
        await terminal.shows("The tool said: It left.")
        await terminal.shows("> ")
        terminal.type("count\n")
        await terminal.shows("2 so far")
        await terminal.shows("> ", times=2)
        terminal.type("\x04")
        assert await terminal.exit_code() == 0


def waiting_on(cli, thread):
    return [item for item in json.loads(cli("waiting", "--json").stdout) if item["thread"] == thread]


def test_waiting_lists_an_item_with_its_command_and_the_timeline_says_who_decided(cli, thread):
    cli("run", "shop", f"refund {TRICKS}", "--thread", thread)
    listed = cli("waiting").stdout
    assert not re.search("[\x1b\x07\x9b]", listed)
    command = re.search(rf"{thread} +approval .* never +refund\(.*\n  threadline (answer \S+ \S+)", listed)[1].split()
    assert cli(*command, "--arguments", "[1]").returncode == 2
    done = cli(*command, "--arguments", '{"order": "18"}', "--reason", "Typo", LOGNAME="ann")
    assert done.returncode == 0
    timeline = cli("events", thread).stdout
    assert 'ann approved other arguments (Typo): {"order":"18"}' in timeline
    assert "Refunded 18." in timeline


def test_a_form_is_listed_with_its_schema_and_checked(cli, thread):
    assert "--form JSON" in cli("run", "pollster", "survey", "--thread", thread).stderr
    [item] = waiting_on(cli, thread)
    assert item["schema"]["required"] == ["stars", "again"]
    assert "'again' is a required property" in cli("answer", thread, item["id"], "--form", '{"stars": 4}').stderr
    done = cli("answer", thread, item["id"], "--form", '{"stars": 4, "again": false}')
    assert done.stdout == "The tool said: 4 False mail\n"


def test_a_run_is_paused_topped_up_and_resumed(cli, thread):
    limits = ("--budget-tokens", "1", "--on-exhausted", "wait", "--timeout", "600")
    [item] = json.loads(cli("run", "shop", "hi", "--thread", thread, "--id", "r", *limits, "--json").stdout)["waiting"]
    assert "(busy)" in cli("run", "shop", "more", "--thread", thread, "--on-busy", "reject").stderr
    assert f"threadline resume {thread} r" in cli("pause", thread, "r").stderr
    assert cli("answer", thread, item["id"], "--tokens", "50000").returncode == 3
    assert cli("resume", thread, "r", "--by", "bob").stdout == "You said: hi\n"
    assert "bob resumed the run" in cli("events", thread).stdout


async def test_chat_asks_for_a_top_up_a_resume_an_answer_and_an_edit(stack, cli, thread):
    cli("run", "shop", "ask Why?", "--thread", thread, "--id", "r", "--budget-tokens", "1", "--on-exhausted", "wait")
    cli("pause", thread, "r")
    with Terminal(stack.directory, "chat", "shop", "--thread", thread) as terminal:
        for prompt, keys in [
            ("[t]okens, [d]eny", "t\n50000\n"),
            ("[r]esume", "r\n"),
            ("Your answer", "Because.\n"),
            ("The tool said: Because.", "refund 17\n"),
            ("[e]dit", 'e: Typo\n{"order": "18"}\ny\n'),
        ]:
            await terminal.shows(prompt)
            terminal.type(keys)
        await terminal.shows("← refund: Refunded 18.")
    assert "approved other arguments (Typo)" in cli("events", thread).stdout


async def test_a_terminal_fills_in_a_form_field_by_field(stack):
    with Terminal(stack.directory, "run", "pollster", "survey") as terminal:
        await terminal.shows("[f]ill in")
        terminal.type("f\nmany\n5\nyes\n\n")
        assert await terminal.exit_code() == 0
        assert "'many' is not of type 'integer'" in terminal.text
        assert "The tool said: 5 True mail" in terminal.text
        assert "attempt" not in terminal.text


async def test_a_terminal_shows_only_the_reply_that_hooks_passed(stack, cli, thread):
    with Terminal(stack.directory, "run", "guarded", "secret", "--thread", thread) as terminal:
        assert await terminal.exit_code() == 0
        assert "Censored." in terminal.text
        assert not re.search("secret|hook", terminal.text)
    assert "You said: secret" in cli("events", thread, "--json").stdout
