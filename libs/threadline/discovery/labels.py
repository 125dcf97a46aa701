"""Checks what an agent declares for the registry, for topics and for schedules."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from threadline.core.values import check_name
from threadline.discovery.capabilities import MAX_LABELS, check_dotted
from threadline.errors import InvalidError, SetupError
from threadline.schedules.ticks import checked_schedule
from threadline.store.schedules import Schedule

if TYPE_CHECKING:
    from threadline.agents import Agent

_NAME = re.compile(r"\w[\w .-]{0,63}")


def check_declared_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise SetupError(f"{name!r} cannot name {what}. Use up to 64 letters, digits, spaces and '_-.'.")


def check_labels(agent: "Agent[Any, Any]") -> None:
    if agent.version != "":
        check_name("version", agent.version)
    for key, what in (("tags", "tag"), ("capabilities", "capability"), ("requires", "capability"), ("topics", "topic")):
        names = getattr(agent, key)
        if not isinstance(names, list | tuple) or len(names) > MAX_LABELS:
            raise InvalidError(f"{key} must be a list of up to {MAX_LABELS} names.")
        for name in names:
            (check_name if key == "tags" else check_dotted)(what, name)
    schedules = agent.schedules
    if not isinstance(schedules, Mapping) or not all(isinstance(each, Schedule) for each in schedules.values()):
        raise InvalidError('schedules must be a dict, such as {"morning": Schedule("0 9 * * *", "Report.")}.')
    if len(schedules) > MAX_LABELS:
        raise InvalidError(f"It may have up to {MAX_LABELS} schedules.")
    for name, schedule in schedules.items():
        check_dotted("schedule", name)
        agent.takes.load(f"input of the schedule {name}", checked_schedule(schedule).input)
