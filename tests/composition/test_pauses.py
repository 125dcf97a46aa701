from datetime import timedelta

import pytest

from threadline import Agent
from threadline.composition import counted, exponential, spaced
from threadline.errors import SetupError


@pytest.mark.parametrize(
    ("schedule", "pauses"),
    [
        (counted(2), [0, 0]),
        (spaced(timedelta(minutes=1)), [60] * 10),
        (exponential(1, factor=3, longest=20, times=5), [1, 3, 9, 20, 20]),
        (spaced(1) & counted(12), [1] * 12),
        (exponential(1, times=4) & spaced(3), [3, 3, 4, 8]),
        (exponential(1, times=4) | spaced(3, times=3), [1, 2, 3, 8]),
        (counted(1) + exponential(5, times=2), [0, 5, 10]),
        (spaced(8, times=1).jittered() + spaced(8, times=1), [6, 8]),
    ],
)
def test_the_pauses_of_a_schedule(schedule, pauses):
    assert [schedule.delay(number, 0.5) for number in range(schedule.times)] == pauses


def test_growth_is_bounded_however_long_it_goes_on():
    assert exponential(2, times=10_000).delay(9999, 0) == 128


@pytest.mark.parametrize(
    "make",
    [
        lambda: counted(-1),
        lambda: counted(10_000) + counted(1),
        lambda: spaced(float("nan")),
        lambda: exponential(factor=0.5),
        lambda: spaced(1).jittered(2),
        lambda: Agent("a").retry(1.5),
        lambda: Agent("a").retry(True),
        lambda: Agent("a").scheduled(5),
        lambda: Agent("a").timeout("5"),
    ],
)
def test_a_bad_schedule_is_refused_as_it_is_made(make):
    with pytest.raises(SetupError):
        make()
