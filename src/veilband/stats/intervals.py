"""Score intervals: every share that the answers would not be surprising under."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.stats.levels import Levels
from veilband.stats.variance import Floats, category_variance

Cells = NDArray[np.intp]

_CLEAR_DEPARTURE = 3


@dataclass(frozen=True, eq=False)
class Spread:
    """A linear estimate of a target's shares, with its variance."""

    centre: Floats
    terms: Floats
    inflation: Floats
    """Each category's variance, over what it would be if all levels had the same shares."""


def spread_of(levels: Levels, assume_independent: bool) -> Spread:
    weights = levels.by_precision if assume_independent else levels.by_size
    centre, terms, pilot = weights @ levels.shares, levels.pooled_terms(weights), levels.pilot
    if assume_independent:
        return Spread(centre, terms, np.ones(len(centre)))
    # A level's own share counts only where it clearly departs. Chance departures come with the largest
    # errors, and would narrow just the intervals that need their width.
    variances, departures = category_variance(levels.terms, pilot), levels.shares - pilot
    noise, squares = _CLEAR_DEPARTURE**2 * variances, departures * departures
    if not (squares > noise).any():
        return Spread(centre, terms, np.ones(len(centre)))
    own = (pilot + departures * (1 - noise / np.maximum(squares, noise))).clip(0, 1)
    overall = weights @ own
    within = (weights * weights) @ (
        category_variance(levels.terms, own) - category_variance(levels.terms, overall)
    )
    between = weights @ (own - overall) ** 2 / levels.wearers
    return Spread(centre, terms, np.maximum(1 + (within + between) / category_variance(terms, overall), 0.0))


def bounds(spread: Spread, groups: Cells, reach: float) -> tuple[Floats, Floats]:
    """The interval of each cell's share within its group, which is a row of `groups` (Fieller's method).

    A share `s` is kept if `cell - s * group` is within `reach` standard deviations of 0. The variance is
    quadratic in `s`, so the ends are two roots. With one group of all cells this is Wilson's interval.
    """
    a, b, c = spread.terms.tolist()
    members, even = groups.shape[1], 1 / len(spread.centre)
    cell = spread.centre[groups]
    group = cell.sum(axis=1, keepdims=True)
    # Noise that takes an estimate past 0 or 1 must not shrink its interval to a point.
    cell = np.minimum(np.maximum(cell, 0.0), group)
    sampled = b * group.clip(0, 1)
    shared = (b - c) * even**2 - a * even
    squared = reach**2 * spread.inflation[groups]
    square = group * group - squared * (a * members + shared * members**2 - sampled)
    linear = cell * group - squared * (a + shared * members - sampled / 2)
    constant = cell * cell - squared * (a + shared)
    # A group that cannot be told from an empty one bounds nothing.
    bounded = (square > 0) & (group > 0)
    square = np.where(bounded, square, 1.0)
    half = np.sqrt(np.maximum(linear * linear - square * constant, 0.0))
    return np.where(bounded, (linear - half) / square, 0.0), np.where(bounded, (linear + half) / square, 1.0)
