import asyncio

import pytest

from threadline_llm import errors
from threadline_llm.breaker import Breaker, OpenCircuitError
from threadline_llm.retries import Patience

DOWN = errors.from_response(503, b"Down")


def failed(times, **patience):
    breaker = Breaker(Patience(failures_to_open=3, **{"between_trials": 3600, **patience}))
    for _ in range(times):
        breaker.record("m", DOWN, was_trial=False)
    return breaker


def admit(breaker, has_fallback=False):
    return breaker.admit("m", lambda: has_fallback)


@pytest.mark.parametrize("status", [400, 401, 429])
async def test_a_refusal_ends_a_run_of_failures(status):
    breaker = failed(2)
    breaker.record("m", errors.from_response(status, b""), was_trial=False)
    breaker.record("m", DOWN, was_trial=False)

    assert await admit(breaker, has_fallback=True) is False


async def test_one_waiting_call_is_the_trial_and_its_success_lets_the_others_go():
    breaker = failed(3, between_trials=0.2)
    calls = [asyncio.create_task(admit(breaker)) for _ in range(3)]

    (trial,), others = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    breaker.close("m")

    assert [trial.result(), *await asyncio.gather(*others)] == [True, False, False]


async def test_once_a_trial_has_failed_calls_fail_without_waiting_and_say_why():
    breaker = failed(3)
    waiting = asyncio.create_task(admit(breaker))
    await asyncio.sleep(0)
    assert not waiting.done()

    breaker.record("m", DOWN, was_trial=True)

    for call in (waiting, admit(breaker)):
        with pytest.raises(OpenCircuitError, match=r"4 failures of m in a row.*answered 503"):
            await call


async def test_a_trial_that_never_reports_is_followed_by_another():
    breaker = failed(3, between_trials=0.01)

    assert [await admit(breaker), await admit(breaker)] == [True, True]


async def test_the_wait_for_a_verdict_is_bounded():
    with pytest.raises(OpenCircuitError):
        await admit(failed(3, queue=0.01))
