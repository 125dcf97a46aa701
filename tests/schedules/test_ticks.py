from datetime import datetime

import pytest

from threadline import Agent, Schedule
from threadline.errors import SetupError
from threadline.schedules.ticks import as_utc, latest_tick, next_tick


def at(text):
    return datetime.fromisoformat(text).timestamp()


def ticks(cron, after, count):
    time, schedule = at(after), Schedule(cron, "", "Europe/Paris")
    return [as_utc(time := next_tick(schedule, time))[5:16] for _ in range(count)]


def test_a_time_of_day_ticks_once_on_the_days_when_the_clocks_change():
    assert ticks("30 2 * * *", "2027-03-27T00:00Z", 3) == ["03-27T01:30", "03-28T01:00", "03-29T00:30"]
    assert ticks("30 2 * * *", "2027-10-30T00:00Z", 3) == ["10-30T00:30", "10-31T00:30", "11-01T01:30"]
    assert ticks("30 2 * * *", "2027-10-31T01:10Z", 1) == ["11-01T01:30"]


def test_an_hourly_schedule_keeps_to_real_hours():
    assert ticks("@hourly", "2027-10-30T23:30Z", 3) == ["10-31T00:00", "10-31T01:00", "10-31T02:00"]


@pytest.mark.parametrize("cron", ["* * * * * *", "*/7 3 * * MON", "30 2 * * *", "@monthly"])
def test_the_latest_missed_tick_is_found_after_years(cron):
    schedule, now = Schedule(cron, "", "Europe/Paris"), at("2031-10-26T01:15:00.5Z")
    due = latest_tick(schedule, at("2027-01-01T00:00Z"), now)
    assert next_tick(schedule, due - 1) == due <= now < next_tick(schedule, due)
    assert latest_tick(schedule, due, now) is None


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        (Schedule("daily", 1), "not a cron expression"),
        (Schedule("0 0 30 2 *", 1), "ever ticks"),
        (Schedule("@daily", 1, "Mars/Olympus"), "no time zone"),
        (Schedule("@daily", 1, "Europe"), "no time zone"),
        (Schedule("@daily", 1, overlap="wait"), "skip, queue, cancel or allow"),
        (Schedule("@daily", "x" * 70_000), "may be up to"),
        (Schedule("@daily", "one"), "does not fit"),
    ],
)
def test_a_bad_schedule_is_refused_as_its_agent_is_declared(schedule, said):
    with pytest.raises(SetupError, match=said):
        Agent("a", input=int, schedules={"s": schedule})
