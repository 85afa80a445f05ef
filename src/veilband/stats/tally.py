"""A tally: all that the estimates need to know about some reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from veilband.errors import ReportError
from veilband.privacy.entropy import Bytes
from veilband.privacy.plan import Plan
from veilband.privacy.randomiser import Randomiser
from veilband.privacy.reports import Reports, rows_by_number

Counts = NDArray[np.int64]
"""Of one question: the support of each cell, then the number of answers."""

_ANSWERS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """Tallies of one plan add, with `+` or `sum`."""

    plan: Plan
    strata: Mapping[int, Mapping[int, Counts]] = field(default_factory=dict)
    """For each stratum that has reports, the counts of each question that it answered."""

    @classmethod
    def of(cls, reports: Reports, stratum: int = 0) -> Tally:
        """Reports that do not know their own strata are counted in `stratum`."""
        strata: dict[int, dict[int, Counts]] = {}
        known = reports.strata_by_question()
        for number, answers in reports.answers.items():
            randomiser = reports.plan.randomiser(number)
            if reports.strata is None:
                strata.setdefault(stratum, {})[number] = _counted(randomiser, answers)
                continue
            for each, members in rows_by_number(known[number]):
                strata.setdefault(each, {})[number] = _counted(randomiser, answers.take(members, axis=0))
        return cls(reports.plan, strata)

    @cached_property
    def counts(self) -> Mapping[int, Counts]:
        """For each question that was answered, over all strata."""
        return _added(self.strata.values())

    def among(self, strata: Iterable[int]) -> Tally:
        return Tally(self.plan, {each: self.strata[each] for each in strata if each in self.strata})

    @cached_property
    def reports_by_level(self) -> list[int]:
        totals = [0] * len(self.plan.study.levels)
        for number, counts in self.counts.items():
            totals[self.plan.questions[number].level] += counts.item(-1)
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
        strata = dict(self.strata)
        for stratum, more in other.strata.items():
            strata[stratum] = _added([strata.get(stratum, {}), more])
        return Tally(self.plan, strata)

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tally) and self.plan == other.plan and self._entries() == other._entries()

    def _entries(self) -> dict[tuple[int, int], list[int]]:
        return {(at, number): each[number].tolist() for at, each in self.strata.items() for number in each}

    def __repr__(self) -> str:
        return f"<tally of {self.reports:,} reports for the study {self.plan.study.name!r}>"


def _counted(randomiser: Randomiser, answers: Bytes) -> Counts:
    counts = np.zeros(randomiser.cells + 1, np.int64)
    counts[-1] = len(answers)
    for start in range(0, len(answers), _ANSWERS_AT_ONCE):
        counts[:-1] += randomiser.support(answers[start : start + _ANSWERS_AT_ONCE])
    return counts


def _added(parts: Iterable[Mapping[int, Counts]]) -> dict[int, Counts]:
    total: dict[int, Counts] = {}
    for part in parts:
        for number, counts in part.items():
            total[number] = total[number] + counts if number in total else counts
    return total
