"""An outcome's mean in some strata of one tally, as a figure. docs/estimator.md has the formulas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt

import numpy as np

from veilband.errors import DataError
from veilband.stats.figures import Figure, Part
from veilband.stats.intervals import fieller
from veilband.stats.outcomes import Outcome
from veilband.stats.simplex import nearest_shares
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats, coverage_of
from veilband.stats.weights import capped, weights_of
from veilband.text import quoted

_LEAST_DISPERSION = 0.01


@dataclass(frozen=True, eq=False)
class Sample:
    """One period's tally, and how it is to be read."""

    tally: Tally
    rounds_pooled: int
    implausible: tuple[int, ...]
    reach: float
    assume_independent: bool

    @property
    def repeats(self) -> int:
        """The most reports that one wearer can have in it."""
        return max(1, min(self.tally.plan.study.per_device, self.rounds_pooled))


@dataclass(frozen=True, eq=False)
class Measurement:
    """Where a figure's error comes from. Each answer adds its cells' estimates, times their scores."""

    sample: Sample
    outcome: Outcome
    strata: frozenset[int]
    scores: dict[int, Floats]
    standard_error: float
    sampling_error: float
    """The part that comes from who took part, and not from the noise."""

    def correlation(self, other: Measurement) -> float:
        """Through the answers that both rest on."""
        if other is self:
            return 1.0
        if other.sample is not self.sample or not (shared := self._moment(other)):
            return 0.0
        return max(-1.0, min(1.0, shared / sqrt(self._moment(self) * other._moment(other))))

    def hidden_covariance(self, other: Measurement) -> tuple[float, float]:
        """The range of a covariance through one wearer's different reports, which no server can match."""
        study, repeats = self.sample.tally.plan.study, self.sample.repeats
        if other is self or study.per_device == 1 or not self.strata & other.strata:
            return 0.0, 0.0
        most = self.sampling_error * other.sampling_error
        if other.sample is self.sample:
            most *= (repeats - 1) / repeats * (self.outcome.position != other.outcome.position)
        # A wearer's value of one outcome is taken not to oppose their own at another time.
        return 0.0 if self.outcome == other.outcome else -most, most

    def _moment(self, other: Measurement) -> float:
        tally, total = self.sample.tally.among(self.strata & other.strata), 0.0
        for number in self.scores.keys() & other.scores.keys() & tally.counts.keys():
            (a, b), shares = tally.plan.randomiser(number).terms, nearest_shares(_shares(tally, number))
            ours, theirs = self.scores[number], other.scores[number]
            centred = (ours - ours.mean()) * (theirs - theirs.mean())
            moment = a * centred.sum() + (b - 1) * (shares @ centred) + shares @ (ours * theirs)
            total += float(tally.counts[number][-1] * moment)
        return total


def measure(sample: Sample, outcome: Outcome, strata: Iterable[int] | None = None) -> tuple[Figure, int]:
    """The figure, and the number of answers that it rests on."""
    tally = sample.tally if strata is None else sample.tally.among(strata)
    plan, coverage = tally.plan, coverage_of(tally.plan)(outcome.target)
    name = quoted(plan.study.attribute_at(outcome.position).name)
    answers = np.array(
        [tally.counts[at][-1] if at in tally.counts else 0 for at in coverage.numbers], np.float64
    )
    reports = np.array(tally.reports_by_level, np.float64)
    if (weights := weights_of(coverage, answers, reports, sample.implausible)) is None:
        raise DataError(f"No report here describes {name} yet. Ask again once more have come.")
    rows = np.flatnonzero(weights.by_question.any(axis=0) & (answers > 0))
    numbers = [coverage.numbers[row] for row in rows]
    if any(len(tally.counts[number]) == 1 for number in numbers):
        raise DataError(f"The query left {name} out. Ask again, and name it.")
    scores = [outcome.scores(plan, number) for number in numbers]
    answers, each_answer = answers[rows], weights.by_question[:, rows]

    # For each question, its estimates of the means of: the value, taking part, and the value squared.
    shares = [_shares(tally, number) for number in numbers]
    moments = np.array([(u @ f, v @ f, (u * u) @ f) for (u, v), f in zip(scores, shares, strict=True)])
    by_level = (each_answer * answers) @ moments
    by_precision = weights.precision / weights.precision.sum()
    pooling = by_precision if sample.assume_independent else weights.by_size
    top, bottom, _ = (pooling @ by_level).tolist()
    if bottom <= 0:
        raise DataError(f"The reports cannot tell that anyone here has a value of {name}. Wait for more.")

    # The variance of `value - s * taking part` if `s` is the truth is `square s² - 2 linear s + constant`.
    rough_top, rough_bottom, _ = (by_precision @ by_level).tolist()
    least = 1 / (2 * float(answers.sum()) + 2)
    size = min(max(rough_bottom, least), 1.0)
    pilot = min(max(rough_top / size, least), 1 - least)
    # A share varies by `s (1 - s)` from person to person. A mean varies by a part of that, its dispersion.
    dispersions = (1 - (moments[:, 0] - moments[:, 2]) / (size * pilot * (1 - pilot))).clip(
        _LEAST_DISPERSION, 1
    )
    sampled = size * dispersions[:, None] * np.array([-1.0, -0.5, 0.0])
    terms = np.array([plan.randomiser(number).terms for number in numbers])
    centred, offsets = np.array([_products(u, v) for u, v in scores]).transpose(1, 0, 2)
    per_answer = terms[:, :1] * centred + (terms[:, 1:] - 1) * offsets + terms[:, 1:] * sampled
    per_person = (each_answer * answers) @ sampled / reports[weights.heard, None]
    variances = (each_answer**2 * answers) @ per_answer + (sample.repeats - 1) * per_person
    distortion = coverage.distortion * centred.max(axis=0)

    def at(share: float, variance: Floats) -> Floats:
        found: Floats = np.maximum(variance @ np.array([share * share, -2 * share, 1.0]), 1e-300)
        return found

    used = pooling if sample.assume_independent else _bounding(pooling, at(pilot, variances), sample.reach)
    covered = float(used.sum())
    used = used / covered
    covered *= 1 - weights.unknown
    inner_top, inner_bottom, _ = (used @ by_level).tolist()
    centre = inner_top / inner_bottom if inner_bottom > 0 else pilot
    # Noise can take the centre past 0 or 1, where a variance has no meaning.
    near = min(max(centre, 0.0), 1.0)
    ends = fieller(near * inner_bottom, inner_bottom, *sample.reach**2 * (used**2 @ variances + distortion))
    seen = covered * max(inner_bottom, 0.0)
    seen /= max(seen + 1 - covered, 1e-300)

    start, width = outcome.range[0], outcome.range[1] - outcome.range[0]
    estimate = top / bottom
    error = (
        width * sqrt(at(min(max(estimate, least), 1 - least), pooling**2 @ variances + distortion)) / bottom
    )
    source = Measurement(
        sample=sample,
        outcome=outcome,
        strata=frozenset(tally.strata),
        scores={
            number: weight * (u - near * v)
            for number, weight, (u, v) in zip(numbers, used @ each_answer, scores, strict=True)
        },
        standard_error=error,
        sampling_error=width * sqrt(sample.repeats * at(pilot, pooling**2 @ per_person)) / size,
    )
    floor, ceiling = seen * centre, 1 - seen * (1 - centre)
    # No error can be larger than the way to the far end of the range.
    down, up = (min(seen * abs(float(end) - near), 1.0) if seen else 0.0 for end in ends)
    part = Part(
        estimate=start + width * estimate,
        floor=start + width * floor,
        ceiling=start + width * ceiling,
        down=width * down,
        up=width * up,
        limits=outcome.range,
        slopes={source: 1.0},
    )
    return Figure.of(part, sample.reach), int(answers.sum())


def _bounding(by_size: Floats, variances: Floats, reach: float) -> Floats:
    """The weights that give the shortest interval for a difference of two such figures, their usual use.

    In a difference the bounded biases add up, while the noise grows only by the square root of 2.
    """
    options = capped(by_size, variances)
    best: Floats = options[(1 - options.sum(axis=1) + reach * np.sqrt(2 * options**2 @ variances)).argmin()]
    return best


def _shares(tally: Tally, number: int) -> Floats:
    """The unbiased estimate of a question's cells, summing to 1."""
    counts, randomiser = tally.counts[number], tally.plan.randomiser(number)
    shares: Floats = counts[:-1] / (counts[-1] * (randomiser.p - randomiser.q))
    shares += (1 - shares.sum()) / len(shares)
    return shares


def _products(values: Floats, members: Floats) -> tuple[list[float], list[float]]:
    """For `values - s * members`, as quadratics in `s`: its centred sum of squares, and its mean squared."""
    value, member = values.mean(), members.mean()
    u, v = values - value, members - member
    return [v @ v, u @ v, u @ u], [member * member, value * member, value * value]
