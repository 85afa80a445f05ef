"""What each privacy level says about one target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.mechanisms import MECHANISMS
from veilband.privacy.plan import Plan
from veilband.stats.simplex import nearest_shares
from veilband.stats.tally import Counts, Tally
from veilband.stats.variance import SAMPLING, Coverage, Floats, mean_variance
from veilband.stats.weights import Weights, weights_of
from veilband.study.study import AttributeSet


@dataclass(frozen=True, eq=False)
class Levels:
    """A row for each level that has answers, strictest first."""

    heard: NDArray[np.bool_]
    """Which of the study's levels those are."""
    shares: Floats
    """Unbiased for the level's own people. Each row sums to 1, and may hold negative numbers."""
    terms: Floats
    variances: Floats
    """Each row's variance in an average direction."""
    by_size: Floats
    """The weights that give `U`: the part of the population that each row stands for."""
    by_precision: Floats
    """The weights that give `P`: the best ones, if the choice of level does not depend on the values."""
    pilot: Floats
    """Rough shares, none of them 0, to put into the formulas for variances."""
    unbiased: Floats
    answers: int
    wearers: float
    """The fewest different people that the reports can have come from."""
    unknown: float
    """The part of the people whose level is implausible, so that nothing is known of them."""
    distortion: float

    def pooled_terms(self, weights: Floats) -> Floats:
        """The variance terms of a weighted mean of the rows, or of one for each row of weights."""
        terms = (weights * weights) @ self.terms
        if self.distortion:
            # All levels share it, so it does not average out. It grows with the sum of the squared shares,
            # which the noise and the distortion itself inflate.
            shares, directions = weights @ self.shares, len(self.pilot) - 1
            squares = (shares * shares).sum(axis=-1) - directions * terms[..., 0]
            squares /= 1 + directions * self.distortion
            terms[..., 0] += np.clip(squares, 1 / len(self.pilot), 1.0) * self.distortion
        return terms


def levels_of(
    tally: Tally, target: AttributeSet, coverage: Coverage, repeats: int, implausible: tuple[int, ...]
) -> Levels | None:
    """None if no report said anything about the target."""
    support, answers = _support(tally, target, coverage)
    reports = np.array(tally.reports_by_level, np.float64)
    if (found := weights_of(coverage, answers, reports, implausible)) is None:
        return None
    weights, categories = found.by_question, support.shape[1]
    shares = (weights / coverage.lift) @ (support - (answers * coverage.false_support)[:, None])
    terms = (weights * weights * answers) @ coverage.terms
    if repeats > 1:
        terms += ((repeats - 1) / reports[found.heard])[:, None] * SAMPLING
    unbiased = _textbook_weights(tally.plan, found) @ shares
    # If answers support no fixed number of cells, the shares miss a sum of 1, by pure noise.
    shares += (1 - shares.sum(axis=1, keepdims=True)) / categories

    total = int(found.answers.sum())
    rough = nearest_shares(found.precision @ shares / found.precision.sum())
    pilot = (total * rough + 1 / categories) / (total + 1)
    variances = mean_variance(terms, pilot)
    by_precision = 1 / variances
    return Levels(
        heard=found.heard,
        shares=shares,
        terms=terms,
        variances=variances,
        by_size=found.by_size,
        by_precision=by_precision / by_precision.sum(),
        pilot=pilot,
        unbiased=unbiased,
        answers=total,
        wearers=float(reports.sum()) / repeats,
        unknown=found.unknown,
        distortion=coverage.distortion,
    )


def _textbook_weights(plan: Plan, weights: Weights) -> Floats:
    """If every level asks the target alone and equally often, the textbook takes the plain mean."""
    return (
        weights.by_size if MECHANISMS[plan.study.mechanism].joint else weights.answers / weights.answers.sum()
    )


def _support(tally: Tally, target: AttributeSet, coverage: Coverage) -> tuple[Floats, Floats]:
    """For each covering question, the support of the target's categories and the number of answers."""
    plan, found = tally.plan, tally.counts
    support = np.zeros((len(coverage.numbers), plan.study.cells(target)))
    answers = np.zeros(len(coverage.numbers))
    for row, number in enumerate(coverage.numbers):
        if (counts := found.get(number)) is not None:
            support[row], answers[row] = margin(plan, number, counts, target), counts.item(-1)
    return support, answers


def margin(plan: Plan, number: int, counts: Counts, target: AttributeSet) -> Counts:
    """The support of a question's cells, summed over its attributes outside the target."""
    if (asked := plan.questions[number].attributes) == target:
        return counts[:-1]
    cells = counts[:-1].reshape(plan.shapes[number])
    summed: Counts = np.einsum(cells, range(len(asked)), list(map(asked.index, target)))
    return summed.ravel()
