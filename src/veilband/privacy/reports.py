"""Noisy reports, and their one encoding: the question's number, the answer, then zeros to a fixed length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.errors import ReportError
from veilband.privacy.entropy import Bytes, Numbers
from veilband.privacy.plan import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Reports:
    """One noisy report for each row, held question by question."""

    plan: Plan
    questions: Numbers
    """The question that each row answered."""
    answers: Mapping[int, Bytes]
    """For each question that was asked, its answers in the order of the rows."""

    def __len__(self) -> int:
        return len(self.questions)

    def __repr__(self) -> str:
        return f"<{len(self):,} noisy reports for the study {self.plan.study.name!r}>"

    def __iter__(self) -> Iterator[bytes]:
        """Each report as a device sends it."""
        return map(bytes, self.encoded())

    def encoded(self) -> Bytes:
        """A row of `plan.report_length` bytes for each report."""
        out = np.zeros((len(self), self.plan.report_length), np.uint8)
        out[:, :2] = self.questions.astype("<u2").view(np.uint8).reshape(-1, 2)
        for number, rows in rows_by_question(self.questions):
            out[rows, 2 : 2 + self.answers[number].shape[1]] = self.answers[number]
        return out


def rows_by_question(questions: Numbers) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each question that occurs, with its rows in rising order."""
    if len(questions) <= 1:
        yield from ((number, np.zeros(1, np.intp)) for number in questions.tolist())
        return
    # One sort of small integers: the question in the high bits, the row in the low ones.
    row_bits = (len(questions) - 1).bit_length()
    narrow = int(questions.max()) < 1 << (32 - row_bits)
    keys: Numbers = questions.astype(np.uint32 if narrow else np.uint64)
    keys <<= row_bits
    keys |= np.arange(len(keys), dtype=keys.dtype)
    keys.sort()
    numbers = np.arange(keys[0] >> row_bits, (keys[-1] >> row_bits) + 1, dtype=keys.dtype)
    starts = [*keys.searchsorted(numbers << row_bits).tolist(), len(keys)]
    keys &= (1 << row_bits) - 1
    for number, start, end in zip(numbers.tolist(), starts, starts[1:], strict=False):
        if start < end:
            yield number, keys[start:end].astype(np.intp)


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
    for number, rows in rows_by_question(np.minimum(questions, len(plan.questions))):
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
