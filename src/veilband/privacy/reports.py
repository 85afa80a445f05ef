"""Noisy reports, and their one encoding: the question's number, the answer, then zeros to a fixed length."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from veilband.errors import ReportError
from veilband.privacy.entropy import Bytes, Numbers
from veilband.privacy.plan import Plan

_ROWS_IN_CACHE = 1 << 18
_SORTED_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Reports:
    """One noisy report for each row, held question by question."""

    plan: Plan
    questions: Numbers
    """The question that each row answered."""
    answers: Mapping[int, Bytes]
    """For each question that was asked, its answers in the order of the rows."""
    strata: Numbers | None = None
    """Each row's public groups, where they are known. They are no part of a report's bytes."""

    def __len__(self) -> int:
        return len(self.questions)

    def __repr__(self) -> str:
        return f"<{len(self):,} noisy reports for the study {self.plan.study.name!r}>"

    def __iter__(self) -> Iterator[bytes]:
        """Each report as a device sends it."""
        return map(bytes, self.encoded())

    def strata_by_question(self) -> dict[int, Numbers]:
        """For each question, the strata of its answers. Empty if the strata are not known."""
        if self.strata is None:
            return {}
        parts = defaultdict(list)
        for start in range(0, len(self), _ROWS_IN_CACHE):
            block = slice(start, start + _ROWS_IN_CACHE)
            for number, rows in rows_by_number(self.questions[block]):
                parts[number].append(self.strata[block].take(rows))
        return {number: np.concatenate(each) for number, each in parts.items()}

    def encoded(self) -> Bytes:
        """A row of `plan.report_length` bytes for each report."""
        out = np.zeros((len(self), self.plan.report_length), np.uint8)
        out[:, :2] = self.questions.astype("<u2").view(np.uint8).reshape(-1, 2)
        for number, rows in rows_by_number(self.questions):
            out[rows, 2 : 2 + self.answers[number].shape[1]] = self.answers[number]
        return out


def rows_by_number(numbers: Numbers) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each number that occurs, with its rows in rising order."""
    if len(numbers) <= _SORTED_AT_ONCE:
        return _by_sorting(numbers)
    # A longer sort is slower for each row, since it needs much fresh memory.
    parts = defaultdict(list)
    for start in range(0, len(numbers), _SORTED_AT_ONCE):
        for number, rows in _by_sorting(numbers[start : start + _SORTED_AT_ONCE]):
            parts[number].append(np.add(rows, start, out=rows))
    return ((number, np.concatenate(each)) for number, each in parts.items())


def _by_sorting(numbers: Numbers) -> Iterator[tuple[int, NDArray[np.intp]]]:
    if not len(numbers):
        return
    # A stable sort of small integers takes one pass for each of their bytes.
    narrow = numbers.astype(np.min_scalar_type(numbers.max()), copy=False)
    order = narrow.argsort(kind="stable")
    possible = np.arange(int(narrow[order[-1]]) + 1, dtype=narrow.dtype)
    ends = narrow.searchsorted(possible, "right", order).tolist()
    for number, (start, end) in enumerate(pairwise([0, *ends])):
        if start < end:
            yield number, order[start:end]


def sift(plan: Plan, encoded: Sequence[bytes] | Bytes) -> tuple[Reports, NDArray[np.bool_]]:
    """The reports that an honest device could have sent under the plan, and which ones those are."""
    length = plan.report_length
    if not isinstance(encoded, np.ndarray):
        # No plan has a question 65535, so a report of the wrong length fails with the rest.
        joined = b"".join([report if len(report) == length else b"\xff" * length for report in encoded])
        encoded = np.frombuffer(joined, np.uint8).reshape(-1, length)
    questions = encoded[:, :2].copy().view("<u2")[:, 0]
    fits = np.zeros(len(encoded), np.bool_)
    answers = {}
    for number, rows in rows_by_number(np.minimum(questions, len(plan.questions))):
        if number < len(plan.questions):
            randomiser = plan.randomiser(number)
            bodies = encoded.take(rows, axis=0)[:, 2:]
            found = bodies[:, : randomiser.width].copy()
            valid = randomiser.valid(found)
            if bodies[:, randomiser.width :].any():
                valid &= ~bodies[:, randomiser.width :].any(axis=1)
            fits[rows] = valid
            if valid.any():
                answers[number] = found if valid.all() else found[valid]
    return Reports(plan, questions[fits], answers), fits


def decode(plan: Plan, encoded: Sequence[bytes] | Bytes) -> Reports:
    """Read encoded reports, refusing all of them if one does not fit the plan."""
    reports, fits = sift(plan, encoded)
    if len(reports) < len(fits):
        raise ReportError(
            f"Report {int(fits.argmin()) + 1} does not fit the plan of the study {plan.study.name!r}. "
            "It is damaged, or was made for another study."
        )
    return reports
