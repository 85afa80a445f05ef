"""Checks a plan's privacy twice: exactly from its coins, and by experiment from the bytes of real reports."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, permutations

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Bytes, Noise
from veilband.privacy.plan import Plan
from veilband.privacy.randomize import randomize_codes, true_cells
from veilband.privacy.reports import sift
from veilband.progress import Progress, counting, unwatched
from veilband.study.attribute import SCALE

FALSE_ALARM = 1e-9
"""The chance that the experiment blames a sound mechanism, over all its levels and events."""

_RANDOM_RECORDS = 2
_BYTES_WATCHED = 4
_BYTES_AT_ONCE = 1 << 24

Record = Sequence[int]


@dataclass(frozen=True)
class LevelAudit:
    """What the audit found for one level."""

    level: Fraction
    budget: Fraction
    exact_ratio: Fraction
    """The most that one record can make a report likelier than another record does."""
    sampled_epsilon: float
    """A lower confidence bound on the ε of the reports that were drawn."""
    malformed: int
    """How many of those reports were not in the one allowed spelling."""

    @property
    def exact_epsilon(self) -> float:
        return math.log1p(self.exact_ratio - 1)

    @property
    def breach(self) -> bool:
        exact_holds = is_at_most_exp(self.exact_ratio, self.budget)
        return not exact_holds or self.sampled_epsilon > self.budget or self.malformed > 0


def audit_plan(plan: Plan, samples: int, progress: Progress = unwatched) -> list[LevelAudit]:
    """Audit each level, drawing `samples` reports for each of a few records."""
    study = plan.study
    records = [[0] * len(study.code_bounds), [bound - 1 for bound in study.code_bounds]]
    for _ in range(_RANDOM_RECORDS):
        records.append(
            [*map(secrets.randbelow, study.sizes), *(SCALE * secrets.randbelow(2) for _ in study.means)]
        )
    findings, advance = [], counting(progress, len(study.levels) * len(records))
    for level, weight in enumerate(study.levels):
        numbers = [number for number, question in enumerate(plan.questions) if question.level == level]
        samplings = []
        for record in records:
            samplings.append(_sample(plan, level, record, records, samples))
            advance(1)
        findings.append(
            LevelAudit(
                level=weight,
                budget=study.budget(level),
                exact_ratio=max(plan.randomiser(number).likelihood_ratio for number in numbers),
                sampled_epsilon=_lower_bound([events for events, _ in samplings], len(study.levels)),
                malformed=sum(malformed for _, malformed in samplings),
            )
        )
    return findings


def is_at_most_exp(ratio: Fraction, budget: Fraction) -> bool:
    """Whether `ratio <= e**budget`, decided by the power series rather than by the code under audit."""
    total = term = Fraction(1)
    for power in count(1):
        term *= budget / power
        total += term
        # Once each term is under half the one before, all the rest add up to less than this one.
        if ratio <= total or (power >= 2 * budget and ratio > total + term):
            break
    return ratio <= total


def _sample(
    plan: Plan, level: int, record: Record, records: Sequence[Record], samples: int
) -> tuple[NDArray[np.int64], int]:
    """How often each event happens among one record's reports, and how many are malformed."""
    events, malformed = [], 0
    step = _BYTES_AT_ONCE // plan.report_length
    for start in range(0, samples, step):
        rows = min(step, samples - start)
        codes = [np.full(rows, code, np.min_scalar_type(code)) for code in record]
        encoded = randomize_codes(plan, np.full(rows, level, np.uint8), codes, Noise.fresh()).encoded()
        reports, _ = sift(plan, encoded)
        malformed += rows - len(reports)
        # For a sound mechanism, the best test between two records: one is supported and the other is not.
        telling = np.zeros((len(records), len(records)), np.int64)
        for number, answers in reports.answers.items():
            supports = [_supports(plan, number, answers, each) for each in records]
            telling += [[np.count_nonzero(one & ~other) for other in supports] for one in supports]
        events.append(np.concatenate([telling.reshape(-1), *_byte_events(plan, level, encoded)]))
    return np.sum(events, axis=0), malformed


def _supports(plan: Plan, number: int, answers: Bytes, record: Record) -> NDArray[np.bool_]:
    """Which answers support a record's cell. Its means lie on every grid, so none is rounded."""
    (cell,) = true_cells(plan, number, list(np.array(record)[:, None]), np.zeros(1, np.intp), Noise.fresh())
    return plan.randomiser(number).supports(answers, int(cell))


def _byte_events(plan: Plan, level: int, encoded: Bytes) -> list[NDArray[np.int64]]:
    """Events that assume nothing about the mechanism: under this question, this byte has this value."""
    numbers = [number for number, question in enumerate(plan.questions) if question.level == level]
    kinds = numbers[-1] - numbers[0] + 1
    questions = encoded[:, :2].copy().view("<u2")[:, 0].astype(np.intp) - numbers[0]
    return [
        np.bincount(questions * 256 + column, minlength=kinds * 256)
        for column in encoded.T[2 : 2 + _BYTES_WATCHED]
    ]


def _lower_bound(events_by_record: Sequence[NDArray[np.int64]], level_count: int) -> float:
    """The largest log-ratio of an event's chances that Bernstein's inequality lets us be sure of."""
    events = np.array(events_by_record)
    surprise = math.log(2 * events.size * level_count / FALSE_ALARM)
    half = surprise / 2
    least = (np.sqrt(np.maximum(events - 2 * surprise / 3, 0) + half) - math.sqrt(half)) ** 2
    most = (np.sqrt(events + half) + math.sqrt(half)) ** 2
    ratio = max(float((least[one] / most[other]).max()) for one, other in permutations(range(len(events)), 2))
    return math.log(max(ratio, 1.0))
