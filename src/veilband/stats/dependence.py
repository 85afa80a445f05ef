"""Whether, and how, the choice of level depends on a target's values. docs/estimator.md has the model."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from veilband.stats.levels import Levels
from veilband.stats.simplex import nearest_shares
from veilband.stats.tails import chi_square_tail
from veilband.stats.variance import Floats

# The prior: no link is twice as likely as a link, whose variance in units of the noise has a heavy tail.
# Higher odds or a lighter tail would let the worst link add more than `_ALLOWED_EXCESS` to the error.
_ODDS_OF_NONE = 2.0
_SIZES = 4.0 ** np.arange(1, 11)[:, None]
_SIZE_CHANCES = 3 / _SIZES
_ALLOWED_EXCESS = 0.4
# In one or two directions, Stein's lemma understates what the worst links add by about a tenth.
_ALLOWED_IN_FEW_DIRECTIONS = 0.3


@dataclass(frozen=True, eq=False)
class Dependence:
    departures: Floats
    """How far each level's true shares lie from `P`: the posterior mean."""
    evidence: float
    """The log of the posterior odds that there is a link."""


def patterns_of(levels: Levels) -> Floats:
    """Ways for levels to differ, a row each: the worst for `P`, a steady trend, and the strictest alone.

    Under the weights of `P`, each has mean 0 and variance 1. With one level there are none.
    """
    size, precision = levels.by_size, levels.by_precision
    patterns = np.zeros((3, len(size)))
    patterns[0], patterns[1], patterns[2, 0] = size / precision, size.cumsum() - size / 2, 1.0
    patterns -= (patterns @ precision)[:, None]
    spreads = np.sqrt((patterns * patterns) @ precision)
    kept = spreads > 1e-9
    unit: Floats = patterns[kept] / spreads[kept, None]
    return unit


def dependence_of(levels: Levels, patterns: Floats, shares: Floats) -> Dependence:
    """Average over no link, and every pattern with every size in one category or in all."""
    pilot, categories = levels.pilot, len(levels.pilot)
    noise = levels.variances[0] * levels.by_precision[0]
    # Axes: pattern, size, category. Lengths are in units of the noise.
    seen = ((patterns * levels.by_precision) @ shares / sqrt(noise))[:, None]
    # No level's shares can leave the simplex, which caps a link that the noise would otherwise hide.
    room = (1 / noise / np.ptp(patterns, axis=1) ** 2)[:, None, None]

    # In one category: it grows or shrinks, and the others keep their proportions.
    lengths = (1 - pilot) ** 2 + np.maximum(pilot @ pilot - pilot * pilot, 0.0)
    along = seen - (seen @ pilot)[..., None]
    sizes = np.minimum(_SIZES, room * lengths)
    one_moves = sizes / (1 + sizes) * along / lengths
    one_fits = (one_moves * along - np.log1p(sizes)) / 2

    # In all categories: each by a random factor, so that rare ones move little.
    sizes = np.minimum(_SIZES / sqrt(categories - 1) * categories, room) * (pilot + 1 / categories**2)
    kept = sizes / (1 + sizes)
    all_moves = kept * seen
    all_fits = ((all_moves * seen - np.log1p(sizes)).sum(axis=2) + np.log1p(sizes.mean(axis=2))) / 2

    # The more categories there are, the likelier that a link is in only one.
    in_all, top = 2 / max(categories, 3), max(one_fits.max(), all_fits.max())
    one_odds = np.exp(one_fits - top) * (_SIZE_CHANCES * ((1 - in_all) / categories))
    all_odds = np.exp(all_fits - top)[..., None] * (_SIZE_CHANCES * in_all)
    odds = one_odds.sum() + all_odds.sum()
    evidence = float(top + np.log(odds / (len(patterns) * _ODDS_OF_NONE)))
    moves = (one_odds * one_moves + all_odds * all_moves).sum(axis=1)
    moves -= moves.sum(axis=1, keepdims=True) * pilot
    chance = (1 + np.tanh(evidence / 2)) / 2
    return Dependence(patterns.T @ moves * (chance * sqrt(noise) / odds), evidence)


def carried_over(departures: Floats, pair: Levels, bias: Floats) -> Floats:
    """The departures that one attribute's link causes in another, through their table of pairs.

    `bias` is that of `P` for the first attribute. What the table's own noise could explain is taken off.
    """
    noise = pair.variances[0] * pair.by_precision[0]
    table = (pair.by_precision @ pair.shares).reshape(len(bias), -1)
    given = np.maximum(table.sum(axis=1), sqrt(noise * table.shape[1]))
    slopes = (table - np.outer(table.sum(axis=1), table.sum(axis=0))) / given[:, None]
    caused = bias @ slopes
    by_chance = noise * (table.shape[1] - 1) * ((bias / given) ** 2).sum()
    carried: Floats = departures @ slopes * (caused @ caused / (caused @ caused + by_chance))
    return carried


def pooled(levels: Levels, departures: Floats, expected: Floats | float = 0.0) -> Floats:
    """`P` corrected for the link, and kept so near `U` that a wrong prior costs little.

    `expected` is the part of the departures that was known without this target's own answers.
    """
    size, precision, directions = levels.by_size, levels.by_precision, len(levels.pilot) - 1
    gap = size - precision
    estimate: Floats = precision @ levels.shares + gap @ departures
    safe = nearest_shares(size @ levels.shares)
    surprise = gap @ (levels.shares - expected)
    excess = _ALLOWED_EXCESS if directions > 2 else _ALLOWED_IN_FEW_DIRECTIONS
    # By Stein's lemma, a shift of `limit` toward `P` adds about `excess` of `U`'s squared error.
    free = (directions - 1) * ((gap * gap) @ levels.variances) / sqrt(surprise @ surprise + 1e-300)
    limit = free + sqrt(free * free + excess * directions * ((size * size) @ levels.variances))
    shift = estimate - safe
    length = sqrt(shift @ shift)
    return estimate if length <= limit else safe + shift * (limit / length)


def independence_p(levels: Levels, patterns: Floats) -> float | None:
    """The p-value of "all levels have the same shares", against the first two patterns."""
    if not len(patterns):
        return None
    contrasts = patterns[:2] * levels.by_precision
    a, b, c = ((contrasts * contrasts) @ levels.terms).T
    categories = len(levels.pilot)
    # The covariance is a centred diagonal less one outer product, so its inverse has a closed form.
    inverse = 1 / (a[:, None] + b[:, None] * levels.pilot)
    total = inverse.sum(axis=1, keepdims=True)
    seen = contrasts @ levels.shares
    seen -= (seen * inverse).sum(axis=1, keepdims=True) / total
    tilt = levels.pilot - (inverse @ levels.pilot)[:, None] / total
    weighted = seen * inverse
    rest = np.maximum(1 - c * (tilt * tilt * inverse).sum(axis=1), 1e-12)
    statistic = ((weighted * seen).sum(axis=1) + c * (weighted * tilt).sum(axis=1) ** 2 / rest).max()
    # A projection with few rows ties the categories together, which leaves fewer degrees of freedom.
    ties = 1 + categories * levels.distortion
    tests = min(len(contrasts), len(levels.shares) - 1)
    return min(1.0, tests * chi_square_tail(float(statistic) / ties, max(1, round((categories - 1) / ties))))
