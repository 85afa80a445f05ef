"""An outcome's mean in some strata of one tally, as a figure. docs/estimator.md has the formulas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite, sqrt

import numpy as np
from numpy.typing import NDArray

from veilband.errors import DataError
from veilband.stats.figures import Figure, Part
from veilband.stats.intervals import fieller
from veilband.stats.outcomes import Outcome
from veilband.stats.simplex import nearest_shares
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats, coverage_of
from veilband.stats.weights import Weights, capped, weights_of
from veilband.text import quoted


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


@dataclass(frozen=True, eq=False)
class _ByLevel:
    """What each level that is heard says of an outcome.

    A figure is the ratio of two means: of the *value*, and of being a *member*, one of those whom it is taken
    among. If `s` is the true ratio, `value - s * member` has the mean 0. Its variance is quadratic in
    `s`, and is kept as the three numbers of `square s² - 2 linear s + constant`.
    """

    weights: Weights
    scores: dict[int, tuple[Floats, Floats]]
    """For each question that was answered, its cells' value and membership."""
    each_answer: Floats
    """What one answer to each of those weighs in each level."""
    means: Floats
    variances: Floats
    sampling: Floats
    """The part of the variances that comes from who took part."""
    distortion: Floats
    pilot: float
    members: float
    """Rough figures for the ratio and for the part of the people who are members, to put into variances."""


def measure(sample: Sample, outcome: Outcome, strata: Iterable[int] | None = None) -> tuple[Figure, int]:
    """The figure, and the number of answers that it rests on."""
    tally = sample.tally if strata is None else sample.tally.among(strata)
    levels = _by_level(sample, tally, outcome)
    weights, answers = levels.weights, int(levels.weights.answers.sum())
    pooling = weights.precision / weights.precision.sum() if sample.assume_independent else weights.by_size
    value, members = (pooling @ levels.means).tolist()
    if members <= 0:
        raise _no_figure(tally, outcome, "The reports cannot tell that anyone here has a value of {}.")
    estimate = value / members
    variance = _at(_inside(estimate, answers), pooling**2 @ levels.variances + levels.distortion)
    sampling = sample.repeats * _at(levels.pilot, pooling**2 @ levels.sampling)

    bounding = pooling
    if not sample.assume_independent:
        bounding = _bounding(pooling, _at(levels.pilot, levels.variances), sample.reach)
    floor, ceiling, down, up = _ends(levels, bounding, sample.reach)

    start, width, near = outcome.range[0], outcome.range[1] - outcome.range[0], min(max(estimate, 0.0), 1.0)
    if not down + up:
        # The members cannot be told from nobody, so the ratio is noise over noise.
        estimate = near
    scores = zip(levels.scores.items(), bounding @ levels.each_answer, strict=True)
    source = Measurement(
        sample=sample,
        outcome=outcome,
        strata=frozenset(tally.strata),
        scores={number: weight * (value - near * member) for (number, (value, member)), weight in scores},
        standard_error=width * sqrt(variance) / members,
        sampling_error=width * sqrt(sampling) / levels.members,
    )
    part = Part(
        estimate=start + width * estimate,
        floor=start + width * floor,
        ceiling=start + width * ceiling,
        down=width * down,
        up=width * up,
        limits=outcome.range,
        slopes={source: 1.0},
    )
    return Figure.of(part, sample.reach), answers


def _by_level(sample: Sample, tally: Tally, outcome: Outcome) -> _ByLevel:
    plan, coverage = tally.plan, coverage_of(tally.plan)(outcome.target)
    answers = np.array([tally.counts.get(number, [0])[-1] for number in coverage.numbers], np.float64)
    reports = np.array(tally.reports_by_level, np.float64)
    if (weights := weights_of(coverage, answers, reports, sample.implausible)) is None:
        raise _no_figure(tally, outcome, "No report here describes {} yet.")
    rows = np.flatnonzero(weights.by_question.any(axis=0) & (answers > 0))
    numbers = [coverage.numbers[row] for row in rows]
    answers, each_answer = answers[rows], weights.by_question[:, rows]
    if any(len(tally.counts[number]) == 1 for number in numbers):
        raise _no_figure(tally, outcome, "The query left {} out.", "Ask again, and name it.")
    scores = {number: outcome.scores(plan, number) for number in numbers}

    # Each question's estimates of the means of the value, of membership, and of `value (1 - value)`.
    moments = np.array(
        [np.array([u, v, u * (1 - u)]) @ _shares(tally, number) for number, (u, v) in scores.items()]
    )
    precision, total = answers * coverage.precision[rows], int(answers.sum())
    value, members, _ = (precision @ moments / precision.sum()).tolist()
    members = _inside(members, total)
    pilot = _inside(value / members, total)

    grids = np.array([len(set(u.tolist())) for u, _ in scores.values()])
    dispersions = _dispersions(grids == grids[:, None], answers, precision, moments / members, pilot)
    one_person = members * dispersions[:, None] * np.array([-1.0, -0.5, 0.0])

    a, b = np.array([plan.randomiser(number).terms for number in numbers]).T[..., None]
    centred, offsets = np.array([_products(u, v) for u, v in scores.values()]).transpose(1, 0, 2)
    one_answer = a * centred + (b - 1) * offsets + b * one_person
    sampling = (each_answer * answers) @ one_person / reports[weights.heard, None]
    return _ByLevel(
        weights=weights,
        scores=scores,
        each_answer=each_answer,
        means=(each_answer * answers) @ moments[:, :2],
        variances=(each_answer**2 * answers) @ one_answer + (sample.repeats - 1) * sampling,
        sampling=sampling,
        distortion=coverage.distortion * centred.max(axis=0),
        pilot=pilot,
        members=members,
    )


def _dispersions(
    same_grid: NDArray[np.bool_], answers: Floats, precision: Floats, moments: Floats, pilot: float
) -> Floats:
    """For each question, how much a mean varies between people, as a part of a share's `s (1 - s)`.

    Rounding adds to it, so the questions with one grid estimate it together.
    """
    values, members, products = ((same_grid * precision) @ moments).T / (same_grid @ precision)
    # Under a link, a grid's people may lie off the rest. That counts only where it adds to the variance.
    off_centre = np.maximum((values - pilot * members) * (1 - 2 * pilot), 0.0)
    lacking = ((products - off_centre) / (pilot * (1 - pilot))).clip(0, 1)
    # A few answers tend to miss the tails, so one more is taken to lie at an end of the range.
    count = same_grid @ answers
    found: Floats = 1 - lacking * count / (count + 1)
    return found


def _ends(levels: _ByLevel, weights: Floats, reach: float) -> tuple[float, float, float, float]:
    """A part's floor, ceiling, down and up, in a range of 1. Those left unweighted may have any value."""
    covered = float(weights.sum())
    value, members = (weights @ levels.means / covered).tolist()
    centre = value / members if members > 0 else levels.pilot
    # Noise can take the centre past 0 or 1, where a variance has no meaning.
    near = min(max(centre, 0.0), 1.0)
    variance = (weights / covered) ** 2 @ levels.variances + levels.distortion
    low, high = map(float, fieller(near * members, members, *reach**2 * variance))
    if not isfinite(low):
        return 0.0, 1.0, 0.0, 0.0
    covered *= 1 - levels.weights.unknown
    seen = covered * members / (covered * members + 1 - covered)
    return seen * centre, 1 - seen * (1 - centre), seen * (near - low), seen * (high - near)


def _bounding(by_size: Floats, variances: Floats, reach: float) -> Floats:
    """The weights that give the shortest interval for a difference of two such figures, their usual use.

    In a difference the bounded biases add up, while the noise grows only by the square root of 2.
    """
    options = capped(by_size, variances)
    best: Floats = options[(1 - options.sum(axis=1) + reach * np.sqrt(2 * options**2 @ variances)).argmin()]
    return best


def _at(ratio: float, variance: Floats) -> Floats:
    found: Floats = np.maximum(variance @ np.array([ratio * ratio, -2 * ratio, 1.0]), 1e-300)
    return found


def _inside(share: float, answers: int) -> float:
    """A share moved off 0 and 1 by half an answer, so that its variance is not 0."""
    return min(max(share, 0.5 / (answers + 1)), 1 - 0.5 / (answers + 1))


def _no_figure(
    tally: Tally, outcome: Outcome, cause: str, advice: str = "Wait for more reports."
) -> DataError:
    return DataError(f"{cause.format(quoted(tally.plan.study.attribute_at(outcome.position).name))} {advice}")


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
