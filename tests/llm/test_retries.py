import socket
from threading import Event

import pytest

from tests.support.provider import DONE, Error, Raw, Reply, chunk
from tests.support.waiting import until
from threadline_llm import endpoint, errors
from threadline_llm.retries import Patience, heed

HALF = chunk(content="Half")


@pytest.mark.parametrize(
    "trouble",
    [
        *(Error(status) for status in (408, 409, 429, 500, 529)),
        Error(400, headers={"x-should-retry": "true"}),
        Error(400, code="tool_use_failed"),
        Raw(["<h1>Bad gateway</h1>"], status=502),
        Raw([]),
        Raw([DONE]),
    ],
)
async def test_passing_trouble_is_retried_with_nothing_to_take_back(start, provider, trouble):
    owner = await start(trouble, "Fine.")

    assert (await owner.ask()).message.text == "Fine."
    assert provider.requests[0] == provider.requests[1]
    await until(lambda: owner.deltas)
    assert owner.deltas[0].kind == "text"


@pytest.mark.parametrize(
    ("rest", "drop"),
    [
        pytest.param([], False, id="ends early"),
        pytest.param([], True, id="hangs up"),
        pytest.param(['data: {"choices": [{"del'], False, id="ends inside an event"),
        pytest.param([{"error": {"message": "Overloaded", "code": None}}], False, id="error event"),
        pytest.param([chunk("stop"), {"error": {"message": "Late", "code": 502}}], False, id="error after finish"),
        pytest.param([chunk("error"), DONE], False, id="error as finish"),
        pytest.param(["data: {nonsense\n\n"], False, id="not JSON"),
    ],
)
async def test_readers_drop_the_text_of_a_broken_stream_before_the_retry(start, rest, drop):
    owner = await start(Raw([HALF, seen := Event(), *rest], drop=drop), "Whole.")
    outcome = await owner.send()
    await until(lambda: owner.deltas)
    seen.set()

    assert (await outcome).message.text == "Whole."
    await until(lambda: len(owner.deltas) == 3)
    assert [(delta.kind, delta.text) for delta in owner.deltas] == [("text", "Half"), ("reset", ""), ("text", "Whole.")]


@pytest.mark.parametrize(
    ("trouble", "code", "words"),
    [
        (Error(401, "Bad key"), "provider_auth", "Bad key. Check GENERIC_API_KEY"),
        (Error(404, "No such model"), "provider_rejected", "answered 404: No such model"),
        (Error(429, "Pay up", code="insufficient_quota"), "provider_quota", "Add credit"),
        (Error(400, "Over the maximum context length"), "context_overflow", "Start a new thread"),
        (Error(500, headers={"x-should-retry": "false"}), "provider_unavailable", "answered 500"),
        (Error(429, headers={"retry-after": "7200"}), "rate_limited", "a wait of 7200 s"),
        (Raw([{"error": {"message": "No", "type": "invalid_request_error"}}]), "provider_rejected", ": No."),
        (Raw(["<!doctype html>"], content_type="text/html"), "provider_rejected", "generic.base_url"),
        (Raw([], status=307, headers={"Location": "/v1/chat/completions"}), "provider_rejected", "answered 307"),
    ],
)
async def test_what_waiting_will_not_cure_fails_at_once_and_says_the_mend(start, provider, trouble, code, words):
    owner = await start(trouble)

    failure = await owner.ask()

    assert (failure.code, len(provider.requests)) == (code, 1)
    assert words in failure.message


async def test_retries_are_bounded(start, provider):
    owner = await start(Error(503, "Down"))

    failure = await owner.ask()

    assert (failure.code, failure.retryable, len(provider.requests)) == ("provider_unavailable", True, 4)


async def test_the_providers_own_pause_replaces_the_backoff(start):
    owner = await start(Error(429, headers={"retry-after-ms": "1"}), "Fine.", first_pause=3600, longest_pause=3600)

    assert (await owner.ask()).message.text == "Fine."


async def test_a_provider_that_is_down_is_named_with_its_address(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        owner = await start(config={"ollama": {"base_url": f"http://{address}/v1"}}, connect=1)

        assert f"ollama at {address} could not be reached" in (await owner.ask("ollama.m")).message


@pytest.mark.parametrize("stall", [Reply(delay=Event()), Raw([HALF, *[": still here\n\n", 0.02] * 3000])])
async def test_a_stall_is_cut_short_even_if_keep_alives_go_on(start, provider, stall):
    owner = await start(stall, stall=0.3, attempts=1)

    failure = await owner.ask()

    assert (failure.code, failure.retryable) == ("provider_timeout", True)
    await until(lambda: provider.hangups)


async def test_a_reply_that_never_ends_is_stopped_by_time_or_by_size(start, monkeypatch):
    owner = await start(Raw([HALF, 0.01] * 6000), attempt=0.1)
    assert "still writing" in (await owner.ask()).message

    monkeypatch.setattr(endpoint, "MAX_RESPONSE_BYTES", 10)
    assert "more than 10 bytes" in (await owner.ask()).message


@pytest.mark.parametrize(("rest", "drop"), [([], False), ([0.05], True), ([Event()], False), ([DONE, Event()], False)])
async def test_a_finished_reply_is_kept_however_its_stream_ends(start, provider, rest, drop):
    owner = await start(Raw([chunk("stop", content="All."), *rest], drop=drop), after_finish=0.2, after_end=0.01)

    assert (await owner.ask()).message.text == "All."
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        *(({"retry-after": junk}, pytest.approx(0.45, abs=0.08)) for junk in ("soon", "nan", "-3")),
    ],
)
def test_retry_headers_set_the_pause(headers, pause):
    assert Patience().pause(heed(errors.from_response(429, b""), headers, now=100), attempts_made=1) == pause
