"""What every pattern is: a `Flow` that can also be drawn, and checked again once the names in it can be looked up."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from threadline.boundaries import Boundary
from threadline.composition.fitting import fits
from threadline.composition.parts import Part, Partlike, as_part, gives_of, label_of, takes_of
from threadline.composition.pauses import check_count
from threadline.config.team_keys import MAX_ROUNDS
from threadline.errors import SetupError
from threadline.runnable import Flow, I, O, Runnable
from threadline.workflows.context import WorkflowContext

MAX_MEMBERS = 100

Known = Mapping[str, Runnable[Any, Any]]
"""The agents that names stand for. The types of any other are checked only as it runs."""


class Arrow(NamedTuple):
    """Each end is the index of a part, the name of a stage that the pattern does itself, or None for its caller."""

    source: int | str | None
    target: int | str | None
    label: str = ""


class Pattern(Flow[I, O]):
    def __init__(
        self,
        label: str,
        run: Callable[[WorkflowContext, I], Awaitable[O]],
        parts: Sequence[Part],
        arrows: Iterable[Arrow],
        misfits: Callable[[Known], Iterable[str | None]],
        *,
        titles: Sequence[str] = (),
        needs_model: bool = False,
        input: Any = Any,
        output: Any = Any,
    ) -> None:
        super().__init__(label, run, parts, input=input, output=output, may_act=False)
        self.arrows = tuple(arrows)
        self.titles = tuple(titles)
        """What it calls its parts, if not by their own names."""
        self.needs_model = needs_model
        """Whether it asks the model of the workflow that it runs in."""
        self._misfits = misfits
        self.check_types({})

    def check_types(self, known: Known) -> None:
        if problem := next(filter(None, self._misfits(known)), None):
            raise SetupError(f"{self.label}: {problem}")


def members(pattern: str, what: str, given: Sequence[Partlike]) -> tuple[Part, ...]:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= MAX_MEMBERS:
        raise SetupError(f"{pattern}: {what} must be a list of 1 to {MAX_MEMBERS} agents.")
    return tuple(map(as_part, given))


def check_bound(pattern: str, what: str, value: int, least: int = 0) -> None:
    check_count(f"{pattern}: {what}", value, least, MAX_ROUNDS)


def found(part: Part, known: Known) -> Part:
    return known.get(part, part) if isinstance(part, str) else part


def unfit_for(source: Part, target: Part, known: Known) -> str | None:
    flaw = fits(gives_of(found(source, known)), takes_of(found(target, known)))
    return flaw and f"{label_of(target)} cannot take the output of {label_of(source)}: {flaw}. Change one of the types."


def unfit_for_text(target: Part, known: Known) -> str | None:
    flaw = fits(Boundary(str), takes_of(found(target, known)))
    return flaw and f"{label_of(target)} cannot take what it is given here: {flaw}. Let it take text."
