"""Finding the levels whose reports honest devices cannot have produced, whatever their true values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from math import log, prod

import numpy as np

from veilband.privacy.plan import CERTAIN, Plan
from veilband.stats.levels import margin
from veilband.stats.tally import Counts, Tally
from veilband.stats.variance import Floats, coverage_of

FALSE_ALARMS = 1e-3
"""The most that the chance can be that a result of honest reports names any level, over all its periods."""

# Fewer answers than this cannot surprise enough, so their cells are not looked at.
_FEWEST_ANSWERS = 10


def implausible_levels(tally: Tally) -> tuple[int, ...]:
    """The levels at which a question, or a cell or category of one, has a count that is too far out.

    Each count is a sum of independent or negatively associated coins, so Chernoff's bound holds at any size.
    The whole tally is tested, and each stratum.
    """
    plan, limit = tally.plan, _surprise_limit(tally.plan)
    tests = [_questions(plan, tally.counts), _categories(plan, tally.counts)]
    if len(tally.strata) > 1:
        tests += [_questions(plan, stratum) for stratum in tally.strata.values()]
    return tuple(sorted({level for each in tests for level, surprise in each if surprise > limit}))


def _questions(plan: Plan, counts: Mapping[int, Counts]) -> Iterator[tuple[int, float]]:
    """Levels, each with the surprise at how often a question was answered, or at its cells' support."""
    reports: Counter[int] = Counter()
    for number, found in counts.items():
        reports[plan.questions[number].level] += found.item(-1)
    for number, found in counts.items():
        if (answers := found.item(-1)) >= _FEWEST_ANSWERS:
            question, randomiser = plan.questions[number], plan.randomiser(number)
            yield question.level, _surprise(answers, reports[question.level], question.chance / CERTAIN)
            yield question.level, _extremes(found, answers, randomiser.least_support, randomiser.p)


def _categories(plan: Plan, counts: Mapping[int, Counts]) -> Iterator[tuple[int, float]]:
    """The same for each attribute in a joint question. At most one of a category's cells is the true one."""
    for number, found in counts.items():
        question = plan.questions[number]
        if len(question.attributes) == 1 or (answers := found.item(-1)) < _FEWEST_ANSWERS:
            continue
        # Only sets of a fixed size make their cells' support negatively associated.
        if (randomiser := plan.randomiser(number)).least_support == randomiser.q:
            for position, size in zip(question.attributes, plan.shapes[number], strict=True):
                merged, q = randomiser.cells // size, randomiser.q
                summed = margin(plan, number, found, (position,))
                yield question.level, _extremes(summed, answers * merged, q, q + (randomiser.p - q) / merged)


def _extremes(counts: Counts, trials: int, least: float, most: float) -> float:
    """The surprise at the highest support, or at the lowest, if each trial's chance is within these two."""
    support = counts[:-1].tolist()
    return max(_surprise(max(support), trials, most), _surprise(trials - min(support), trials, 1 - least))


def _surprise(hits: float, trials: float, chance: float) -> float:
    """Minus the log of Chernoff's bound on so many hits or more."""
    if hits <= trials * chance:
        return 0.0
    misses = trials - hits
    return hits * log(hits / trials / chance) + (
        misses * log(misses / trials / (1 - chance)) if misses > 0 else 0
    )


@lru_cache(maxsize=64)
def _surprise_limit(plan: Plan) -> float:
    """Bonferroni's bound, over both tails of each count in each stratum and period of a result."""
    study = plan.study
    counts = sum(1 + prod(shape) + sum(shape) * (len(shape) > 1) for shape in plan.shapes)
    return log(2 * counts * (study.strata + (study.strata > 1)) * study.round_count / FALSE_ALARMS)


def unnoticed_shifts(plan: Plan, people: Floats, dishonest: float) -> list[float]:
    """For each target, about how far so many dishonest devices could move an even share and not be found.

    `people` counts the honest ones at each level. The dishonest pick a level and a question, all name one
    category, and stop short of what the tests above would notice.
    """
    limit, shifts = _surprise_limit(plan), []
    for target in plan.study.targets:
        coverage, even = coverage_of(plan)(target), 1 / plan.study.cells(target)
        crowds = people @ coverage.by_level + dishonest
        expected = crowds * coverage.chances
        spare = np.sqrt(2 * limit * expected * (1 - coverage.chances)) + limit / 3
        forged = np.minimum(dishonest * coverage.chances + spare, dishonest)
        # What one answer weighs in its level, and the most that it can add to a category.
        precision = (expected - dishonest * coverage.chances) * coverage.precision
        weights = coverage.precision / (
            coverage.by_level @ precision @ coverage.by_level + forged * coverage.precision
        )
        members = [min(plan.randomiser(at).cells * even, plan.questions[at].size) for at in coverage.numbers]
        gains = (members - coverage.false_support) / coverage.lift - even
        noise = np.sqrt(2 * limit * even * (1 - even) * weights / coverage.precision)
        moved = np.minimum(forged * weights * gains, 1 - even + noise)
        shifts.append(min(float((moved * crowds).max() / (people.sum() + dishonest)), 1 - even))
    return shifts
