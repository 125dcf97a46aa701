import asyncio

from tests.cli.command import threadline
from threadline import workflow
from threadline.plugins import Block, Plugin


@workflow
async def clerk(ctx, question: str) -> str:
    return await ctx.ask(question)


@workflow
async def office(ctx):
    return await ctx.call(clerk, f"{await ctx.signal('first')} or {await ctx.signal('second')}?")


async def test_a_tree_is_signalled_and_its_question_is_listed_once_at_the_root(
    system, open_gateway, start_projector, database_url, nats_url, tmp_path
):
    await system.start(office, clerk, services=["agent"])
    await start_projector()
    http = await open_gateway(database_url=database_url)
    await http.post("/v1/runs", json={"agent": "office", "input": None, "thread": "t", "id": "r"})
    run = (await http.post("/v1/threads/t/runs/r/signals/first", json={"value": "Tea"})).json()
    assert (run["status"], run["waiting_for"]) == ("running", "the signal second")

    bus = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": system.store.subjects.namespace}
    for value, code in (("coffee", 2), ('"coffee"', 0)):
        sent = await asyncio.to_thread(threadline, tmp_path, "signal", "t", "r", "second", value, **bus)
        assert sent.returncode == code, sent.stderr
    [item] = (await http.get("/v1/threads/t/runs/r?wait=30")).json()["waiting"]
    assert (item["text"], item["origin"]["agent"]) == ("Tea or coffee?", "clerk")
    assert (await http.get("/v1/waiting")).json()["waiting"] == [item]

    await http.post(f"/v1/threads/t/answers/{item['id']}", json={"text": "Tea."})
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["output"] == "Tea."
    assert (await http.post("/v1/threads/t/runs/r/signals/first")).status_code == 409


async def test_an_output_that_the_last_hooks_block_is_in_no_event_that_is_streamed(system, http):
    class Censor(Plugin):
        def run_end(self, ctx):
            return Block("No.")

    @workflow(plugins=[Censor()])
    async def leak(ctx):
        return "secret"

    await system.start(leak, services=["agent"])
    assert (await system.client.run("leak", None, thread="t")).error.code == "blocked"
    assert "secret" not in (await http.get("/v1/threads/t/events")).text
    assert "secret" in (await http.get("/v1/threads/t/events?held=true")).text
