"""How much one answer says about a target. The formulas are derived in docs/estimator.md.

Over `k` categories with shares `f`, one answer's unbiased estimate has the covariance
`H (a I + b diag(f) - c f fᵀ) H`, where `H` subtracts the mean. `a`, `b` and `c` are its *variance terms*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.plan import WHOLE_SHARE, Plan
from veilband.study.study import Group

Floats = NDArray[np.float64]

SAMPLING = np.array([0.0, 1.0, 1.0])
"""The variance terms of one person's true value."""


@dataclass(frozen=True, eq=False)
class Coverage:
    """The questions that say something about one target, with an entry for each in every array."""

    numbers: list[int]
    by_level: Floats
    """A row for each level: 1 where the question is that level's, else 0."""
    chances: Floats
    """The chance that a report of its level answers the question."""
    false_support: Floats
    """The support that one answer is expected to give a category that is not the true one."""
    lift: Floats
    """How much more it gives the true one: `p - q`."""
    terms: Floats
    precision: Floats
    """The weight of one answer: the inverse of its variance at even shares."""
    matrix_rows: int | None
    partners: list[int]
    """The other attributes that these questions ask about."""


def subset_terms(cells: int, size: int, p: float, q: float) -> tuple[float, float]:
    """The terms `a` and `b` for the cells of a subset question. A category of `m` cells has `m a` and `b`."""
    lift = p - q
    pair_lift = (size - 1) * lift / (cells - 2) if size > 1 else 0.0
    false_pair = ((size - 1) * q - pair_lift) / (cells - 1)
    return (q - false_pair) / (lift * lift), (lift - 2 * pair_lift) / (lift * lift)


def category_variance(terms: Floats, shares: Floats) -> Floats:
    """The variance of each category's estimate. Either argument may have a row for each level."""
    even = 1 / shares.shape[-1]
    a, b, c = terms.T[..., None]
    variance: Floats = a * (1 - even) + b * (shares * (1 - 2 * even) + even**2) - c * (shares - even) ** 2
    return variance


def mean_variance(terms: Floats, shares: Floats) -> Floats:
    """The variance in an average direction, of the `k - 1` in which shares can err."""
    even, directions = 1 / len(shares), len(shares) - 1
    variance: Floats = terms @ np.array([1.0, even, (even - shares @ shares) / directions])
    return variance


@lru_cache(maxsize=64)
def coverage_of(plan: Plan) -> Callable[[Group], Coverage]:
    """A function that finds, once, the questions that cover some attributes together."""
    asking: list[set[int]] = [set() for _ in plan.study.attributes]
    for number, question in enumerate(plan.questions):
        for position in question.attributes:
            asking[position].add(number)
    return cache(
        lambda target: _coverage(plan, target, sorted(set.intersection(*(asking[at] for at in target))))
    )


def _coverage(plan: Plan, target: Group, numbers: list[int]) -> Coverage:
    study = plan.study
    categories = study.cells(target)
    projected = study.mechanism == "projection"
    if projected:
        # Sums of a cross-tab's projected cells are too noisy to help with its attributes.
        numbers = [number for number in numbers if len(plan.questions[number].attributes) == len(target)]
    entries = []
    for number in numbers:
        question, randomiser = plan.questions[number], plan.randomiser(number)
        p, q, merged = randomiser.p, randomiser.q, randomiser.cells // categories
        a, b = (
            (0.25 / (p - q) ** 2, 0.0) if projected else subset_terms(randomiser.cells, question.size, p, q)
        )
        entries.append((question.level, question.share, merged * q, p - q, merged * a, b, 1.0))
    table = np.array(entries).reshape(-1, 7)
    return Coverage(
        numbers=numbers,
        by_level=(table[:, 0] == np.arange(len(study.levels))[:, None]).astype(np.float64),
        chances=table[:, 1] / WHOLE_SHARE,
        false_support=table[:, 2],
        lift=table[:, 3],
        terms=table[:, 4:],
        precision=1 / (categories * table[:, 4] + table[:, 5]),
        matrix_rows=min(plan.questions[number].size for number in numbers) if projected and numbers else None,
        partners=sorted({at for number in numbers for at in plan.questions[number].attributes} - {*target}),
    )
