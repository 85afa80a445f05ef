"""How much one answer says about a target. The formulas are derived in docs/estimator.md.

Over `k` categories with shares `f`, one answer's unbiased estimate has the covariance
`H (a I + b diag(f) - c f fᵀ) H`, where `H` subtracts the mean. `a`, `b` and `c` are its *variance terms*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from veilband.mechanisms import MECHANISMS
from veilband.privacy.plan import CERTAIN, Plan
from veilband.study.study import AttributeSet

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
    distortion: float
    """The variance that stays however many answers there are, for each unit of the squared shares."""
    partners: list[int]
    """The other attributes that these questions ask about."""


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
def coverage_of(plan: Plan) -> Callable[[AttributeSet], Coverage]:
    """A function that finds, once, the questions that cover some attributes together."""
    asking: list[set[int]] = [set() for _ in plan.study.code_bounds]
    for number, question in enumerate(plan.questions):
        for position in question.attributes:
            asking[position].add(number)
    return cache(
        lambda target: _coverage(plan, target, sorted(set.intersection(*(asking[at] for at in target))))
    )


def _coverage(plan: Plan, target: AttributeSet, numbers: list[int]) -> Coverage:
    study = plan.study
    if numbers and not MECHANISMS[study.mechanism].joint:
        fewest = min(len(plan.questions[number].attributes) for number in numbers)
        numbers = [number for number in numbers if len(plan.questions[number].attributes) == fewest]
    entries = []
    for number in numbers:
        question, randomiser = plan.questions[number], plan.randomiser(number)
        (a, b), p, q = randomiser.terms, randomiser.p, randomiser.q
        merged = randomiser.cells // study.cells(target, question.grid)
        cost = randomiser.cells * a + b
        entries.append((question.level, question.chance, merged * q, p - q, cost, merged * a, b, 1.0))
    table = np.array(entries).reshape(-1, 8)
    asked = {at for number in numbers for at in plan.questions[number].attributes}
    return Coverage(
        numbers=numbers,
        by_level=(table[:, 0] == np.arange(len(study.levels))[:, None]).astype(np.float64),
        chances=table[:, 1] / CERTAIN,
        false_support=table[:, 2],
        lift=table[:, 3],
        terms=table[:, 5:],
        precision=1 / table[:, 4],
        distortion=max((plan.randomiser(number).distortion for number in numbers), default=0.0),
        partners=sorted(at for at in asked - {*target} if at < len(study.attributes)),
    )
