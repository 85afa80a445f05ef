"""Finding the levels whose reports honest devices cannot have produced, whatever their true values."""

from collections.abc import Iterator, Mapping, Sequence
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
    if not tally.counts:
        return ()
    plan = tally.plan
    parts = [tally.counts, *tally.strata.values()] if len(tally.strata) > 1 else [tally.counts]
    of_categories = np.reshape(list(_categories(plan, tally.counts)), (-1, 4)).T
    levels, hits, trials, chances = np.hstack([_questions(plan, parts), of_categories])
    failed = _surprise(hits, trials, chances) > _surprise_limit(plan)
    return tuple(sorted(set(levels[failed].astype(int).tolist())))


def _questions(plan: Plan, parts: Sequence[Mapping[int, Counts]]) -> Floats:
    """Tests of how often each question was answered, and of its highest and its lowest support.

    A test is a column: a level, a number of hits, their trials, and the most that a trial's chance can be.
    """
    counts = np.concatenate([found for part in parts for found in part.values()])
    levels, cells, chances, least, most = _honest(plan)[[number for part in parts for number in part]].T
    ends = (cells + 1).cumsum() - 1
    spans = np.column_stack([ends - cells, ends]).astype(np.intp)
    highest, lowest = (pick.reduceat(counts, spans.ravel())[::2] for pick in (np.maximum, np.minimum))
    answers = counts[spans[:, 1]]
    crowds = np.arange(len(parts)).repeat(list(map(len, parts))) * len(plan.study.levels) + levels.astype(int)
    reports = np.bincount(crowds, answers)[crowds]
    tests = [
        (levels, answers, reports, chances),
        (levels, highest, answers, most),
        (levels, answers - lowest, answers, 1 - least),
    ]
    return np.hstack(tuple(np.array(tests)[..., answers >= _FEWEST_ANSWERS]))


def _categories(plan: Plan, counts: Mapping[int, Counts]) -> Iterator[tuple[int, int, int, float]]:
    """The same for each attribute in a joint question. At most one of a category's cells is the true one."""
    for number, found in counts.items():
        question = plan.questions[number]
        if len(question.attributes) == 1 or (answers := found.item(-1)) < _FEWEST_ANSWERS:
            continue
        # Only sets of a fixed size make their cells' support negatively associated.
        if (randomiser := plan.randomiser(number)).least_support == randomiser.q:
            for position, size in zip(question.attributes, plan.shapes[number], strict=True):
                merged, q = randomiser.cells // size, randomiser.q
                support, trials = margin(plan, number, found, (position,)).tolist(), answers * merged
                yield question.level, max(support), trials, q + (randomiser.p - q) / merged
                yield question.level, trials - min(support), trials, 1 - q


@lru_cache(maxsize=64)
def _honest(plan: Plan) -> Floats:
    """For each question: its level, its cells, its chance, and the least and the most chance of support."""
    randomisers = map(plan.randomiser, range(len(plan.questions)))
    return np.array(
        [
            (question.level, each.cells, question.chance / CERTAIN, each.least_support, each.p)
            for question, each in zip(plan.questions, randomisers, strict=True)
        ]
    )


def _surprise(hits: Floats, trials: Floats, chances: Floats) -> Floats:
    """Minus the log of Chernoff's bound on so many hits or more."""
    seen = (hits / trials).clip(1e-300, 1 - 1e-16)
    honest = np.minimum(seen, chances)
    bound: Floats = hits * np.log(seen / honest) + (trials - hits) * np.log((1 - seen) / (1 - honest))
    return bound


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
