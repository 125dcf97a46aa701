"""When a schedule ticks. Times are seconds since the Unix epoch."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError

from threadline.boundaries import ANYTHING
from threadline.core.commands import check_seconds
from threadline.core.values import check_name, encode
from threadline.errors import InvalidError, TooLargeError
from threadline.store.schedules import Schedule

MAX_INPUT_BYTES = 64 * 1024

_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def checked_schedule(schedule: Schedule) -> Schedule:
    """As it will be stored, with its input as JSON."""
    fields = msgspec.structs.asdict(schedule) | {"input": ANYTHING.dump("schedule's input", schedule.input)}
    try:
        schedule = msgspec.convert(fields, Schedule)
    except msgspec.ValidationError as error:
        choices = "`overlap` is skip, queue, cancel or allow, and `missed` is once or skip"
        raise InvalidError(f"The schedule is not valid: {str(error)[:200]}. {choices}.") from None
    if len(encode(schedule.input)) > MAX_INPUT_BYTES:
        raise TooLargeError(f"A schedule's input may be up to {MAX_INPUT_BYTES} bytes.")
    if schedule.user is not None:
        check_name("user", schedule.user)
    if schedule.timeout is not None:
        check_seconds("A schedule's timeout", schedule.timeout)
    check_name("cron expression", schedule.cron)
    try:
        ZoneInfo(schedule.timezone)
    except (KeyError, ValueError, OSError):
        raise InvalidError(f"There is no time zone {schedule.timezone!r:.80}. Name one as in Europe/Paris.") from None
    try:
        next_tick(schedule, 0)
    except (CronSimError, StopIteration) as error:
        raise InvalidError(
            f"{schedule.cron!r} is not a cron expression that ever ticks ({str(error) or 'No such day'}). "
            f'Give minute, hour, day, month and weekday, as in "0 9 * * MON-FRI", or one of {", ".join(_WORDS)}.'
        ) from None
    return schedule


def next_tick(schedule: Schedule, after: float) -> float:
    start = datetime.fromtimestamp(after, ZoneInfo(schedule.timezone))
    ticks = CronSim(_WORDS.get(schedule.cron, schedule.cron), start)
    # During the second pass of a repeated hour, cronsim gives times in the first.
    return next(due for tick in ticks if (due := tick.timestamp()) > after)


def latest_tick(schedule: Schedule, after: float, now: float) -> float | None:
    """The last one since `after` that is due. It halves the time between, which may hold millions."""
    if (latest := next_tick(schedule, after)) > now:
        return None
    none_after = now
    while none_after - latest >= 1:
        middle = (latest + none_after) // 2
        if (due := next_tick(schedule, middle)) <= now:
            latest = due
        else:
            none_after = middle
    return latest


def as_utc(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
