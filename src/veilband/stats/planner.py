"""Choosing each level's questions."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from math import ceil, floor, fsum, log

from veilband.privacy.odds import exp_below
from veilband.privacy.plan import WHOLE_SHARE, Plan, Question
from veilband.stats.design import design
from veilband.stats.variance import subset_terms
from veilband.study import Study, limits

_PROJECTION_FAILURE = 0.05
_DEFAULT_USERS = 10**6


@lru_cache(maxsize=64)
def plan_for(study: Study) -> Plan:
    """The study's plan. The same study always gets the same one, and every level covers every target."""
    ask = _subset_questions if study.mechanism == "subset" else _projection_questions
    return Plan(
        study, tuple(question for level in range(len(study.levels)) for question in ask(study, level))
    )


def _subset_questions(study: Study, level: int) -> Iterator[Question]:
    odds = float(exp_below(study.budget(level)))
    best = cache(lambda cells: _best_subset(cells, odds))
    # Pairs are cheapest at the least strict level, and with one level there is no link to pass on.
    with_pairs = 0 < level == len(study.levels) - 1
    chances = dict(sorted(design(study, cache(lambda cells: best(cells)[0]), with_pairs).items()))
    for group, share in zip(chances, _whole_shares(list(chances.values())), strict=True):
        yield Question(level, group, best(study.cells(group))[1], share)


def _best_subset(cells: int, odds: float) -> tuple[float, int]:
    """The least variance of an answer about so many cells, and the size of subset that has it."""
    options = []
    near = cells / (odds + 1)
    for size in {max(1, floor(near)), ceil(near)}:
        p = size * odds / (size * odds + cells - size)
        a, b = subset_terms(cells, size, p, (size - p) / (cells - 1))
        options.append((cells * a + b, size))
    return min(options)


def _projection_questions(study: Study, level: int) -> Iterator[Question]:
    for target, share in zip(study.targets, _whole_shares([1.0] * len(study.targets)), strict=True):
        yield Question(level, target, study.rows or _projection_rows(study, study.cells(target)), share)


def _projection_rows(study: Study, cells: int) -> int:
    users = study.expected_users or _DEFAULT_USERS
    squared_error = log(2 * cells / _PROJECTION_FAILURE) / (study.epsilon**2 * users)
    return min(ceil(log(cells + 1) * log(2 / _PROJECTION_FAILURE) / squared_error), limits.PROJECTION_ROWS)


def _whole_shares(chances: Sequence[float]) -> list[int]:
    """Whole numbers in about these proportions, none of them 0, that add up to `WHOLE_SHARE`."""
    scale = (WHOLE_SHARE - len(chances)) / fsum(chances)
    shares = [1 + floor(chance * scale) for chance in chances]
    by_remainder = sorted(range(len(shares)), key=lambda at: -(chances[at] * scale % 1))
    for at in by_remainder[: WHOLE_SHARE - sum(shares)]:
        shares[at] += 1
    return shares
