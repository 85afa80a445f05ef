"""A tally: all that the estimates need to know about some reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from veilband.errors import ReportError
from veilband.privacy.plan import Plan
from veilband.privacy.reports import Reports

Counts = NDArray[np.int64]

_ANSWERS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """Tallies of one plan add, with `+` or `sum`."""

    plan: Plan
    counts: Mapping[int, Counts] = field(default_factory=dict)
    """For each question that was answered: the support of each cell, then the number of answers."""

    @classmethod
    def of(cls, reports: Reports) -> Tally:
        counts = {}
        for number, answers in reports.answers.items():
            randomiser = reports.plan.randomiser(number)
            counts[number] = np.zeros(randomiser.cells + 1, np.int64)
            counts[number][-1] = len(answers)
            for start in range(0, len(answers), _ANSWERS_AT_ONCE):
                counts[number][:-1] += randomiser.support(answers[start : start + _ANSWERS_AT_ONCE])
        return cls(reports.plan, counts)

    @property
    def reports_by_level(self) -> list[int]:
        totals = [0] * len(self.plan.study.levels)
        for number, counts in self.counts.items():
            totals[self.plan.questions[number].level] += int(counts[-1])
        return totals

    @property
    def reports(self) -> int:
        return sum(self.reports_by_level)

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        if other.plan is not self.plan and other.plan != self.plan:
            raise ReportError(
                "These tallies follow different plans, so they cannot be added. Estimate each alone."
            )
        counts = dict(self.counts)
        for number, more in other.counts.items():
            counts[number] = counts[number] + more if number in counts else more
        return Tally(self.plan, counts)

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Tally)
            and self.plan == other.plan
            and self.counts.keys() == other.counts.keys()
            and all(np.array_equal(counts, other.counts[number]) for number, counts in self.counts.items())
        )

    def __repr__(self) -> str:
        return f"<tally of {self.reports:,} reports for the study {self.plan.study.name!r}>"
