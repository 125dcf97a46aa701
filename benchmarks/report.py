"""What was measured, and the targets that it is held to."""

import operator
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

Relation = Literal["at least", "at most", "under"]
Form = Literal["threadline", "hand-written", "usual"]

_HOLDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    relation: Relation
    bound: float


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    samples: list[float]
    """One for each repeat. A target is judged on their median."""
    target: Target | None = None

    @property
    def is_missed(self) -> bool:
        return self.target is not None and not _HOLDS[self.target.relation](median(self.samples), self.target.bound)


@dataclass(frozen=True)
class Score:
    """One system on the main workload. Each list has one sample for each round."""

    system: str
    form: Form
    runs_per_second: list[float] = field(default_factory=list)
    alone_ms: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)
    cpu_ms_by_process: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Report:
    setting: dict[str, str] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, unit: str, samples: list[float], target: Target | None = None) -> None:
        self.figures.append(Figure(name, unit, samples, target))

    def score_of(self, system: str, form: Form) -> Score:
        if all(score.system != system for score in self.scores):
            self.scores.append(Score(system, form))
        return next(score for score in self.scores if score.system == system)

    def compare(self, system: str) -> None:
        """Hold `system` to the best peer on each measure, round by round. A peer that was not run sets no bar."""
        ours = next((score for score in self.scores if score.system == system), None)
        ratios = []
        for measure, label, form, target in _COMPARISONS:
            peers = {score.system: getattr(score, measure) for score in self.scores if score.form == form}
            if ours and peers:
                best = (max if target.relation == "at least" else min)(peers, key=lambda name: median(peers[name]))
                samples = list(map(operator.truediv, getattr(ours, measure), peers[best]))
                ratios.append(Figure(f"{label}, against {best}", "x", samples, target))
        self.figures[:0] = ratios


_COMPARISONS: list[tuple[str, str, Form, Target]] = [
    ("runs_per_second", "Runs/s", "hand-written", Target("at least", 2)),
    ("runs_per_second", "Runs/s", "usual", Target("at least", 5)),
    ("alone_ms", "One run alone", "hand-written", Target("at most", 1)),
    ("cpu_ms", "CPU per run", "hand-written", Target("at most", 0.4)),
]
