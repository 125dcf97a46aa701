import asyncio
import itertools
import json
import signal
from collections import Counter
from contextlib import aclosing

import pytest

from tests.cli.command import Terminal, threadline
from tests.support.waiting import until
from threadline import workflow
from threadline.errors import InvalidError, SetupError
from threadline_cli.batch import read_inputs


@pytest.fixture
async def shop(system):
    system.done, system.gate, system.busy, system.most = Counter(), asyncio.Event(), 0, 0

    async def work(input):
        system.done[json.dumps(input, sort_keys=True)] += 1
        system.busy += 1
        system.most = max(system.most, system.busy)
        if input == "slow":
            await system.gate.wait()
        system.busy -= 1
        assert input != "bad"
        return input

    @workflow
    async def echo(ctx, input):
        return await (ctx.ask("Why?") if input == "ask" else ctx.step(work, input))

    return await system.start(echo, services=["agent"])


async def test_an_endless_source_is_read_only_so_far_ahead_and_results_come_in_order(shop):
    read = []
    source = (read.append(each) or each for each in itertools.chain(["slow"], itertools.count()))
    async with aclosing(shop.client.batch("echo", source, concurrency=2)) as runs:
        first = asyncio.create_task(anext(runs))
        await until(lambda: len(shop.done) == 8)
        await shop.client.run("echo", "a round trip")
        assert len(read) == 8
        shop.gate.set()
        assert [(await first).output] + [(await anext(runs)).output for _ in range(12)] == ["slow", *range(12)]
    assert shop.most == 2


async def test_a_live_stream_gets_results_while_it_is_silent_and_its_error_comes_after_them(shop):
    heard, outputs = asyncio.Event(), []

    async def source():
        yield 1
        await heard.wait()
        yield 2
        raise OSError("The feed broke.")

    with pytest.raises(OSError, match="feed broke"):
        async for run in shop.client.batch("echo", source()):
            outputs.append(run.output)
            heard.set()
    assert outputs == [1, 2]


async def test_a_named_batch_repeats_nothing_when_inputs_are_added_or_moved(shop):
    async def outputs(inputs, id="monday"):
        return [run.output async for run in shop.client.batch("echo", inputs, id=id)]

    await outputs([1, 1, {"a": 1, "b": 2}])
    assert await outputs([2, {"b": 2, "a": 1}, 1, 1, 1]) == [2, {"a": 1, "b": 2}, 1, 1, 1]
    await outputs([2], id="tuesday")
    assert shop.done == {"1": 3, "2": 2, '{"a": 1, "b": 2}': 1}


@pytest.mark.parametrize(
    ("inputs", "options"),
    [("text", {}), ([1], {"concurrency": 0}), ([1], {"thread": "t"}), ([object(), 1], {}), ([object()], {"id": "b"})],
)
async def test_a_bad_batch_is_refused(shop, inputs, options):
    with pytest.raises(InvalidError):
        await anext(shop.client.batch("echo", inputs, **{"concurrency": 1} | options))
    assert not shop.done


async def test_the_command_shows_a_bar_is_interrupted_and_resumes_in_a_pipe(shop, tmp_path, nats_url, namespace):
    (tmp_path / "in.jsonl").write_text('{"order": 1}\n\n"slow"\n"ask"\n"bad"\n')
    arguments = ("run", "echo", "--batch", "in.jsonl", "--concurrency", "2")
    env = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}
    with Terminal(tmp_path, *arguments, **env) as terminal:
        await terminal.shows("1/4")
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.exit_code() == 130
        assert "The same command" in terminal.text
    shop.gate.set()
    again = await asyncio.to_thread(threadline, tmp_path, *arguments, **env)
    results = [(each["line"], each["status"]) for each in map(json.loads, again.stdout.splitlines())]
    assert results == [(1, "completed"), (3, "completed"), (4, "waiting"), (5, "failed")]
    assert (again.returncode, list(shop.done.values())) == (1, [1, 1, 1])
    assert again.stderr.startswith("The batch in.jsonl: 2 completed, 1 failed, 1 waiting.\n")
    other = await asyncio.to_thread(threadline, tmp_path, *arguments, "--user", "ann", **env)
    assert (other.returncode, "line 1: This was run before with other options" in other.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    (file := tmp_path / "in.jsonl").write_bytes('"é\u2028"\r\n \r\n{"a": null}'.encode(encoding))
    assert read_inputs(file) == {1: "é\u2028", 3: {"a": None}}


@pytest.mark.parametrize("line", ["plain words", '{"a": 1', "[" * 5000 + "]" * 5000, '"\\ud800"'], ids=range(4))
def test_a_bad_line_names_its_number(tmp_path, line):
    (file := tmp_path / "in.jsonl").write_text(f'"fine"\n\n{line}\n')
    with pytest.raises(SetupError, match=r"line 3: .* Nothing was run"):
        read_inputs(file)
