"""What each privacy level says about one target."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.stats.simplex import nearest_shares
from veilband.stats.tally import Counts, Tally
from veilband.stats.variance import SAMPLING, Coverage, Floats, mean_variance
from veilband.study import Study
from veilband.study.study import Group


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
    matrix_rows: int | None

    def pooled_terms(self, weights: Floats) -> Floats:
        """The variance terms of a weighted mean of the rows."""
        terms = (weights * weights) @ self.terms
        if self.matrix_rows:
            # All levels share the matrix, so its distortion does not average out. It grows with the sum of
            # the squared shares, which the noise and the distortion itself inflate.
            shares, directions = weights @ self.shares, len(self.pilot) - 1
            squares = (shares @ shares - directions * terms[0]) / (1 + directions / self.matrix_rows)
            terms[0] += min(1.0, max(squares, 1 / len(shares))) / self.matrix_rows
        return terms


def levels_of(
    tally: Tally, target: Group, coverage: Coverage, reports: Floats, repeats: int
) -> Levels | None:
    """None if no report said anything about the target. `reports` counts those of each level."""
    support, answers = _support(tally, target, coverage)
    if not (total := int(answers.sum())):
        return None
    heard = coverage.by_level @ answers > 0
    wearers = float(reports.sum()) / repeats
    members, reports, categories = coverage.by_level[heard], reports[heard], support.shape[1]

    # Questions are drawn blind, so weights that depend on how many answered each leave no bias.
    weights = members * coverage.precision
    precision = weights @ answers
    weights /= precision[:, None]
    shares = (weights / coverage.lift) @ (support - (answers * coverage.false_support)[:, None])
    terms = (weights * weights * answers) @ coverage.terms
    if repeats > 1:
        terms += ((repeats - 1) / reports)[:, None] * SAMPLING

    # A thin level that was heard also stands for the times when it would not have been.
    by_size = reports / (1 - (1 - members @ coverage.chances) ** reports)
    by_size /= by_size.sum()
    unbiased = (members @ answers / total if coverage.matrix_rows else by_size) @ shares
    if coverage.matrix_rows:
        # Projected shares do not sum to 1 by themselves. What they miss it by is pure noise.
        shares += (1 - shares.sum(axis=1, keepdims=True)) / categories

    pilot = (total * nearest_shares(precision @ shares / precision.sum()) + 1 / categories) / (total + 1)
    variances = mean_variance(terms, pilot)
    by_precision = 1 / variances
    by_precision /= by_precision.sum()
    return Levels(
        heard,
        shares,
        terms,
        variances,
        by_size,
        by_precision,
        pilot,
        unbiased,
        total,
        wearers,
        coverage.matrix_rows,
    )


def _support(tally: Tally, target: Group, coverage: Coverage) -> tuple[Floats, Floats]:
    """For each covering question, the support of the target's categories and the number of answers."""
    study, questions = tally.plan.study, tally.plan.questions
    table = np.zeros((len(coverage.numbers), study.cells(target) + 1))
    for row, number in enumerate(coverage.numbers):
        if (counts := tally.counts.get(number)) is not None:
            group = questions[number].attributes
            table[row] = counts if group == target else _margin(study, counts, group, target)
    return table[:, :-1], table[:, -1]


def _margin(study: Study, counts: Counts, group: Group, target: Group) -> Counts:
    cells = counts[:-1].reshape([study.sizes[position] for position in group])
    summed = np.einsum(cells, range(len(group)), [group.index(position) for position in target])
    return np.concatenate([summed.reshape(-1), counts[-1:]])
