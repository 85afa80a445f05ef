"""Score intervals: every share that the answers would not be surprising under."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.stats.levels import Levels
from veilband.stats.variance import Floats, category_variance
from veilband.stats.weights import capped

Cells = NDArray[np.intp]

_CLEAR_DEPARTURE = 3


@dataclass(frozen=True, eq=False)
class Poolings:
    """Ways to pool the levels, a row each. Each estimates the shares in a part of the population."""

    covered: Floats
    """That part. The first row's is the largest."""
    centres: Floats
    terms: Floats
    inflation: Floats
    """Each category's variance, over what it would be if all levels had the same shares."""
    pilot: Floats


def poolings_of(levels: Levels, assume_independent: bool) -> Poolings:
    weights = levels.by_precision[None] if assume_independent else capped(levels.by_size, levels.variances)
    covered = weights.sum(axis=1)
    weights = weights / covered[:, None]
    centres, terms = weights @ levels.shares, levels.pooled_terms(weights)
    inflation = np.ones(centres.shape) if assume_independent else _inflation(levels, weights, terms)
    return Poolings(covered * (1 - levels.unknown), centres, terms, inflation, levels.pilot)


def _inflation(levels: Levels, weights: Floats, terms: Floats) -> Floats:
    # A level's own share counts only where it clearly departs. Chance departures come with the largest
    # errors, and would narrow just the intervals that need their width.
    pilot = levels.pilot
    departures = levels.shares - pilot
    noise, squares = _CLEAR_DEPARTURE**2 * category_variance(levels.terms, pilot), departures * departures
    if not (squares > noise).any():
        return np.ones((len(weights), len(pilot)))
    own = (pilot + departures * (1 - noise / np.maximum(squares, noise))).clip(0, 1)
    overall, squared = weights @ own, weights * weights
    within = squared @ category_variance(levels.terms, own)
    within -= category_variance(squared @ levels.terms, overall)
    between = (weights @ own**2 - overall**2) / levels.wearers
    inflation: Floats = np.maximum(1 + (within + between) / category_variance(terms, overall), 0.0)
    return inflation


def bounds(poolings: Poolings, groups: Cells, reach: float) -> tuple[Floats, Floats, bool]:
    """The interval of each cell's share within its group, a row of `groups`, and whether any bias is bounded.

    The people whom a pooling leaves out count as outside the cell for the low end, and as inside it for the
    high one. Each end takes the pooling that is expected to bring it closest.
    """
    members, even = groups.shape[1], 1 / len(poolings.pilot)
    size = poolings.pilot[groups].sum(axis=1, keepdims=True)
    share, covered = poolings.pilot[groups] / size, poolings.covered[:, None, None]
    square, linear, constant = _variance(poolings.terms[:, None, None], members, even, size)
    noise = reach * covered * np.sqrt(np.maximum((square * share - 2 * linear) * share + constant, 0.0))
    picks = (noise + (1 - covered) * np.array([share, 1 - share])[:, None]).argmin(axis=1)

    cell = poolings.centres[picks, groups]
    group = poolings.centres[:, groups].sum(axis=2)[picks, np.arange(len(groups))[:, None]]
    variance = _variance(poolings.terms[picks], members, even, group.clip(0, 1))
    squared = reach**2 * poolings.inflation[picks, groups]
    # Noise that takes an estimate past 0 or 1 must not shrink its interval to a point.
    cell = np.minimum(np.maximum(cell, 0.0), group)
    low, high = fieller(cell, group, *(squared * each for each in variance))

    covered = poolings.covered[picks]
    seen = covered * np.maximum(group, 0.0)
    seen /= np.maximum(seen + 1 - covered, 1e-300)
    low, high = seen[0] * low[0].clip(0, 1), 1 - seen[1] * (1 - high[1].clip(0, 1))
    # The two ends may rest on different poolings, which noise can make cross.
    return np.minimum(low, high), np.maximum(low, high), bool(picks.any())


def _variance(terms: Floats, members: int, even: float, size: Floats) -> tuple[Floats, Floats, Floats]:
    """The variance of `cell - s * group` if `s` is the truth, as `square s² - 2 linear s + constant`."""
    a, b, c = terms[..., 0], terms[..., 1], terms[..., 2]
    shared, sampled = (b - c) * even**2 - a * even, b * size
    return (a + shared * members) * members - sampled, a + shared * members - sampled / 2, a + shared


def fieller(
    top: Floats, bottom: Floats, square: Floats, linear: Floats, constant: Floats
) -> tuple[Floats, Floats]:
    """The ends of the `s` with `(top - s * bottom)² <= square s² - 2 linear s + constant`.

    For a share of everyone this is Wilson's interval. A bottom that cannot be told from 0 bounds nothing.
    """
    square, linear, constant = bottom * bottom - square, top * bottom - linear, top * top - constant
    bounded = (square > 0) & (bottom > 0)
    square = np.where(bounded, square, 1.0)
    half = np.sqrt(np.maximum(linear * linear - square * constant, 0.0))
    low, high = (linear - half) / square, (linear + half) / square
    return np.where(bounded, low, -np.inf), np.where(bounded, high, np.inf)
