import asyncio
import json
import os
import resource
import subprocess
import sys
from threading import Event

from tests.support.provider import Raw, Reply, calls, cut_off
from tests.support.waiting import until
from threadline.calls import Delta
from threadline.core.messages import Message, Text, ToolResult, ToolSchema, Usage
from threadline.core.steps import ModelReply
from threadline.presence import service_is_up


async def test_a_call_gives_the_reply_its_author_and_its_usage(start, provider):
    owner = await start("Hello there.")
    tool = ToolSchema("refund", "Refund.", {"type": "object"})

    reply = await owner.ask("generic.org/qwen2.5:7b", instruction="Be brief.", tools=(tool,), params={"seed": 1})

    message = Message("assistant", (Text("Hello there."),), "generic.org/qwen2.5:7b")
    assert reply == ModelReply(message, "stop", Usage(10, 5))
    function = {"name": "refund", "description": "Refund.", "parameters": {"type": "object"}}
    assert provider.requests == [
        {
            "model": "org/qwen2.5:7b",
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
            "tools": [{"type": "function", "function": function}],
            "stream": True,
            "stream_options": {"include_usage": True},
            "seed": 1,
        }
    ]


async def test_a_piece_reaches_readers_before_the_provider_sends_the_next(start):
    owner = await start(Reply(["Hel", go_on := Event(), "lo"], reasoning="Hm."))
    outcome = await owner.send()

    await until(lambda: len(owner.deltas) == 2)
    assert owner.deltas == [Delta("r1", "1", 1, "reasoning", "Hm."), Delta("r1", "1", 1, "text", "Hel")]
    go_on.set()
    assert (await outcome).message.text == "Hello"
    await until(lambda: owner.deltas[-1].text == "lo")


async def test_a_parameter_of_the_wrong_type_from_a_plain_bus_client_reaches_no_provider(start, provider):
    owner = await start()

    failure = await owner.ask(params={"temperature": "hot"})

    assert (failure.code, provider.requests) == ("invalid_request", [])
    assert "temperature as a number" in failure.message


async def test_a_plain_json_answer_is_accepted(start, provider):
    answer = {"choices": [{"message": {"content": "Whole."}, "finish_reason": "stop"}]}
    owner = await start(Raw(["\n ", json.dumps(answer)], content_type="application/json"))

    assert (await owner.ask(params={"stream": False})).message.text == "Whole."
    assert "stream_options" not in provider.requests[0]
    await until(lambda: [delta.text for delta in owner.deltas] == ["Whole."])


async def test_calls_get_ids_that_are_unique_in_the_conversation(start):
    owner = await start(calls(("a", {}, "call_0"), ("a", {}, "call_0"), ("b", {}, "")))

    first = (await owner.ask()).message
    results = Message("tool", tuple(ToolResult(call.id, call.name, (Text("ok"),)) for call in first.calls))
    second = (await owner.ask(messages=[Message("user", (Text("Hi"),)), first, results])).message

    ids = [call.id for call in first.calls + second.calls]
    assert ids[0] == "call_0"
    assert len(set(filter(None, ids))) == 6


async def test_a_reply_cut_off_by_the_token_limit_says_so(start):
    owner = await start(cut_off("", ("refund", '{"order": "1')))

    reply = await owner.ask()

    assert (reply.finish, reply.message.calls[0].arguments) == ("length", '{"order": "1')


async def test_cancelling_closes_the_providers_connection_before_and_during_a_reply(start, provider):
    owner = await start(Reply("late", delay=Event()), Reply(["Once", Event()]))

    await owner.send()
    await until(lambda: provider.requests)
    await owner.abandon("1")
    await until(lambda: provider.hangups == 1)

    await owner.send()
    await until(lambda: owner.deltas)
    await owner.abandon("2")
    await until(lambda: provider.hangups == 2)


async def test_calls_in_turn_share_one_connection(start, provider):
    owner = await start(after_end=30)

    for _ in range(5):
        await owner.ask()

    assert len(provider.connections) == 1


async def test_passthrough_repeats_the_last_user_message(start, provider):
    owner = await start(config={})

    assert (await owner.ask("passthrough")).message.text == "Hi"
    assert not provider.requests


async def test_the_process_holds_more_calls_than_its_first_limit_on_files_and_drains_them(
    provider, owner, nats_url, namespace, tmp_path
):
    async def script(request):
        return Reply("Done.", delay=go_on)

    go_on, provider.script = Event(), script
    settings = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_NOFILE}, (64, 1024))"
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        f"{limit}; from pathlib import Path; from threadline.settings import Settings;"
        "from threadline_llm.main import main; main(Path(), Settings())",
        cwd=tmp_path,
        env={**os.environ, **settings, "GENERIC_BASE_URL": provider.base_url, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        await until(lambda: service_is_up(owner.store, "llm"))
        outcomes = [await owner.send() for _ in range(120)]
        await until(lambda: len(provider.requests) == 120)
        process.terminate()
        await process.stdout.readuntil(b"draining")
        go_on.set()

        assert {reply.message.text for reply in await asyncio.gather(*outcomes)} == {"Done."}
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
