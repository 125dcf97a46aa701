"""`events`, `show` and `checkpoints`, on a live log and on a file."""

import asyncio
import json
import re
from contextlib import aclosing
from datetime import datetime

import pytest
from typer.testing import CliRunner

from tests.cli.command import Terminal, threadline
from tests.support.provider import Reply, calls
from threadline import Agent, Client, Plugin, tool, workflow
from threadline.archive import export_thread
from threadline.core import events as ev
from threadline.core.thread import Address
from threadline.errors import SetupError
from threadline.past.spans import spans, walk
from threadline_cli.looking import pacing, streams
from threadline_cli.looking.filters import moment
from threadline_cli.looking.recordings import from_log
from threadline_cli.main import app
from threadline_cli.terminal.timeline import duration

TRICKS = "[bold]x[/nothing] \x1b]0;title\x07 \x9b2J\nState"


@tool(approval=True)
def refund(order: str) -> str:
    return f"Refunded {order}"


@tool
def broken() -> str:
    raise ValueError(TRICKS)


class Watcher(Plugin):
    def after_model(self, ctx):
        ctx.state["replies"] += 1


@workflow
async def triage(ctx, text):
    return await ctx.call("shop", await ctx.call("clerk", text))


def script(request):
    last = request["messages"][-1]
    if "tools" in request and last["role"] == "user":
        return calls(("refund", {"order": TRICKS}), ("broken", {}), usage=(100, 10))
    return Reply(TRICKS, usage=(1000, 1))


@pytest.fixture
async def waiting(system):
    """A tree whose second child waits for approval."""
    shop = Agent("shop", tools=[refund, broken], plugins=[Watcher()], state={"replies": 0})
    await system.start(triage, shop, Agent("clerk"), script=script)
    return await system.client.run("triage", TRICKS, thread="t")


@pytest.fixture
async def finished(system, waiting):
    return await system.client.answer("t", waiting.waiting[0].id, approve=True, by="ann", wait=None)


@pytest.fixture
async def offline(system, finished, tmp_path):
    """Runs a command on the exported tree, in this process."""
    path = tmp_path / "t.jsonl"
    path.write_bytes(b"".join([each async for each in export_thread(system.store, Address("default", "t"))]))

    async def offline(command, *options):
        return await asyncio.to_thread(CliRunner().invoke, app, [command, str(path), *options])

    return offline


@pytest.fixture
def bus(nats_url, namespace):
    return {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}


@pytest.fixture
def cli(tmp_path, bus):
    return lambda *arguments: asyncio.to_thread(threadline, tmp_path, *arguments, **bus)


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


async def test_spans_count_what_open_children_have_spent_and_end_at_the_runs_own_total(system, waiting):
    [root] = spans(await from_log(system.client, "t", tree=True))
    assert (root.status, root.end, root.usage.input_tokens, waiting.usage.input_tokens) == ("waiting", None, 1100, 1000)

    run = await system.client.answer("t", waiting.waiting[0].id, approve=True, wait=None)
    for tree in (False, True):
        [root] = spans(await from_log(system.client, "t", tree=tree))
        assert (root.usage.input_tokens, root.usage.output_tokens) == (run.usage.input_tokens, 12) == (2100, 12)
    drawn = [(depth, span.kind, span.name, span.status) for depth, span in walk([root])]
    assert [each for each in drawn if each[1] in ("run", "tool")] == [
        (0, "run", "triage", "completed"),
        (2, "run", "clerk", "completed"),
        (2, "run", "shop", "completed"),
        (3, "tool", "broken", "failed"),
        (3, "tool", "refund", "completed"),
    ]
    assert all(root.start <= span.start <= span.end <= root.end for _, span in walk([root]))


async def test_a_fork_tells_what_it_inherited_from_what_it_did(system, cli):
    await system.start(Agent("a"))
    await system.client.run("a", "one", thread="t")
    await system.client.run("a", "two", thread="t")
    await system.client.fork("t", to="f", message="other")
    marks = [(span.kind, span.inherited) for _, span in walk(spans([await system.client.recording("f")]))]
    assert marks == [("run", True), ("model", True), ("run", False), ("model", False)]
    shown = (await cli("show", "f")).stdout
    assert "forked from t" in shown and "2 runs, 20 tokens in" in shown and "its source spent 10 tokens in" in shown


async def test_a_file_shows_what_the_log_does_and_users_text_stays_text(system, offline, cli):
    shop = (await system.client.recording("t")).children[1]
    last = [each["id"] for each in lines(await offline("events", "--thread", shop, "--json")) if "effect" in each]
    for command, thread, *options in [
        ("show", "t", "--tree"),
        ("events", shop),
        ("show", shop, "--request", str(last[-2])),
    ]:
        printed = (await offline(command, "--thread", thread, *options)).stdout
        assert printed == (await cli(command, thread, *options)).stdout
        assert r"[bold]x[/nothing] \x1b]0;title\x07" in printed
        assert not re.search("[\x1b\x07\x9b]|^State", printed, re.MULTILINE)


async def test_the_waterfall_has_time_and_tokens_and_keeps_the_way_to_what_is_filtered(offline):
    shown = (await offline("show", "--tree")).stdout
    assert re.search(r"✓ triage .* \d[\d.]*m?s +2,100 +12 +\? +━+\n", shown)
    assert "approved by ann" in shown and shown.endswith("1 run, 2100 tokens in, 12 out, cost unknown\n")
    tools = (await offline("show", "--tree", "--type", "tool")).stdout
    assert re.findall(r"[✓✗] (\w+)", tools) == ["triage", "shop", "tool", "tool"]


async def test_at_gives_the_conversation_and_state_at_each_event(system, offline):
    shop = (await system.client.recording("t")).children[1]
    last, seen = (await system.client.recording(shop)).last, []
    for id in range(last + 1):
        [there] = lines(await offline("show", "--thread", shop, "--at", str(id), "--json"))
        assert there["state"] == await system.client.state(shop, at=id)
        seen.append(len(there["messages"]))
    assert seen == sorted(seen) and set(seen) == {0, 1, 2, 3, 4}
    assert '"replies": 2' in (await offline("show", "--thread", shop, "--at", str(last))).stdout


async def test_events_are_merged_by_time_and_filtered(offline):
    every = lines(await offline("events", "--tree", "--json"))
    assert [each["at"] for each in every] == sorted(each["at"] for each in every)
    own = [each for each in every if each["source"]["thread"] == "t"]
    assert [each | {"source": own[0]["source"]} for each in lines(await offline("events", "--json"))] == own

    middle = every[len(every) // 2]["at"] + 0.0002
    time = datetime.fromtimestamp(middle).isoformat()
    for options, is_wanted in [
        (["--agent", "clerk", "--agent", "triage"], lambda each: each["source"]["agent"] != "shop"),
        (["--type", "run,*.failed"], lambda each: each["type"].startswith("run.") or each["type"] == "step.failed"),
        (["--since", time], lambda each: each["at"] > middle),
        (["--until", time], lambda each: each["at"] < middle),
    ]:
        kept = lines(await offline("events", "--all", "--json", *options))
        assert kept == list(filter(is_wanted, every)) and 0 < len(kept) < len(every)
    for pace in (["--pace", "--type", "run.queued"], ["--type", "run.queued", "--pace", "2.5"]):
        assert len(lines(await offline("events", "--json", *pace))) == 1
    assert re.search(r"run\.completed +\d[\d.]*m?s ", (await offline("events", "--type", "run.completed")).stdout)


async def test_mistakes_get_a_plain_answer(offline):
    for arguments, code, words in [
        (["events", "--type", "stpe"], 2, "step.failed"),
        (["events", "--since", "soon"], 2, "--since takes"),
        (["events", "--since", "1m", "--until", "2m"], 2, "later than"),
        (["events", "--pace", "0"], 2, "above 0"),
        (["events", "--follow"], 2, "is a file"),
        (["events", "--all", "--tree"], 2, "every thread"),
        (["events", "--thread", "other"], 1, "holds no thread 'other'"),
        (["show", "--at", "999"], 1, "has no event 999"),
        (["show", "--at", "1", "--tree"], 2, "one event"),
        (["show", "--request", "1"], 1, "This thread has none"),
    ]:
        done = await offline(*arguments)
        assert (done.exit_code, done.stdout) == (code, "") and words in done.stderr


async def test_following_a_tree_gives_each_event_once_and_no_strangers(system, waiting):
    async def follow(thread):
        async with aclosing(streams.of_tree(system.client, thread, follow=True)) as stream:
            seen = []
            async for each in stream:
                seen.append(each)
                begun.set()
                if each.thread == thread and isinstance(each.entry.event, ev.RunCompleted):
                    break
        return seen

    begun = asyncio.Event()
    early, late = asyncio.create_task(follow("u")), asyncio.create_task(follow("t"))
    await begun.wait()
    other = await system.client.run("triage", "x", thread="u")
    for run, following in ((waiting, late), (other, early)):
        await system.client.answer(run.thread, run.waiting[0].id, approve=True)
        seen = await asyncio.wait_for(following, 30)
        recordings = await from_log(system.client, run.thread, tree=True)
        assert {each.thread for each in seen} == {each.address.thread for each in recordings}
        for recording in recordings:
            own = [each.entry for each in seen if each.thread == recording.address.thread]
            ended = next(each.id for each in recording.entries() if isinstance(each.event, ev.RunCompleted))
            assert len(own) >= ended and own == list(recording.entries())[: len(own)]


async def test_following_everything_stays_in_the_tenant_and_outlives_a_bad_commit(system, bus, tmp_path):
    await system.start(Agent("a"))
    await system.client.run("a", "Earlier.", thread="t")
    with Terminal(tmp_path, "events", "--all", "--follow", "--since", "1h", **bus) as terminal:
        await terminal.shows("Earlier.")
        await Client(system.store, "other").run("a", "Secret.")
        await system.client.save_checkpoint("t", "in a journal")
        await system.store.bus.append(system.store.subjects.log(Address("default", "bad")), b"{")
        await system.client.run("a", "x" * 600_000, thread="large")
        await terminal.shows("run.completed", times=2)
        assert "Secret." not in terminal.text and "xxxx" in terminal.text
        assert terminal.text.count("passed over a commit") == 1


async def test_checkpoints_from_the_command_line(system, cli):
    await system.start(Agent("a"))
    await system.client.run("a", "One.", thread="t", state={"n": 1})
    assert (await cli("checkpoints", "save", "t", "first")).returncode == 0
    await system.client.run("a", "Two.", thread="t", state={"n": 2})
    listed = (await cli("checkpoints", "list", "t")).stdout
    assert [line.split()[1] for line in listed.splitlines()] == ["kind", "automatic", "named", "automatic"]
    loaded = (await cli("checkpoints", "load", "t", "first")).stdout
    assert "│ One." in loaded and '"n": 1' in loaded and "Two." not in loaded
    assert [(await cli("checkpoints", "delete", "t", "first")).returncode for _ in range(2)] == [0, 1]


async def test_the_pace_keeps_gaps_and_cuts_long_ones(monkeypatch, capsys):
    class Clock:
        now = 0.0

        def time(self):
            return self.now

        def get_running_loop(self):
            return self

        async def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(pacing, "asyncio", clock := Clock())
    pace, printed = pacing.Pace(2), []
    for at in (100, 101, 100.5, 103, 7303):
        await pace.reach(at)
        printed.append(clock.now)
        clock.now += 0.25  # Printing takes time, which is part of the next gap.
    assert printed == [0, 0.5, 0.75, 1.75, 6.75]
    assert "2h00m" in capsys.readouterr().err


def test_times_are_read_and_written_as_people_do():
    now = datetime(2030, 1, 31, 12)
    read = [moment("--since", each, now) - now.timestamp() for each in ("90s", "1.5h", "9:30", "2030-01-31")]
    assert read == [-90, -5400, -9000, -43_200]
    assert moment("--since", "1970-01-01T00:01Z", now) == 60
    for wrong in ("", "10", "25:00", "-5m", "0000-01-01"):
        with pytest.raises(SetupError):
            moment("--since", wrong, now)
    written = [duration(each) for each in (-1, 0.9996, 9.996, 59.96, 3599.6, 90_000)]
    assert written == ["0ms", "1.00s", "10.0s", "1m00s", "1h00m", "1d01h"]
