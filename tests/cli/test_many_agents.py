import asyncio
import json

from tests.cli.command import threadline
from tests.cli.test_listings import cells
from tests.topics.test_topics import listener


async def test_topics_schedules_and_run_time_agents_from_a_shell(system, tmp_path, nats_url, namespace):
    await system.start(listener("a", capabilities=["nlp.sum"], topics=["t"]), services=["agent"])
    env = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}

    async def cli(*arguments, input="", code=0):
        done = await asyncio.to_thread(threadline, tmp_path, *arguments, input=input, **env)
        assert done.returncode == code, done.stderr
        return done

    await cli("agents", "set", "twice", "-", input=(await cli("agents", "pipeline", "nlp", "nlp")).stdout)
    (tmp_path / "m.yaml").write_text("model: passthrough\nversion: 1.10\nparams: {top_k: 2}\ncompaction: false\n")
    await cli("agents", "set", "m", "m.yaml")
    made = await system.client.get_agent("m")
    assert (made.version, made.definition["params"], made.definition["compaction"]) == ("1.10", {"top_k": 2}, False)
    refused = await cli("agents", "set", "m", "-", input="model: passthrough\ntgas: [x]\n", code=2)
    assert "line 2" in refused.stderr and "'tags'" in refused.stderr
    assert [row[0] for row in cells(await cli("agents", "--capability", "nlp"))] == ["a"]

    await cli("topics", "subscribe", "t", "twice")
    assert cells(await cli("topics")) == [["t", "declared", "a"], ["t", "added", "twice"]]
    assert (await cli("topics", "publish", "t", "x", "--wait")).stdout == "a: a got x\ntwice: a got a got x\n"

    [row] = cells(await cli("schedules", "set", "s", "@yearly", "a", "x", "--timezone", "Asia/Tokyo"))
    assert row[:4] == ["s", "active", "a", "@yearly Asia/Tokyo"] and row[4].endswith("-01-01T00:00:00+09:00")
    await cli("schedules", "pause", "s")
    assert json.loads((await cli("schedules", "--json")).stdout)[0]["paused"]
    thread, id = (await cli("schedules", "once", "a", "y", "--delay", "0.1")).stdout.split()
    assert (await system.client.get(thread, id, wait=None)).output == "a got y"
