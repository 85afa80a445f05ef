"""Finding the levels whose reports honest devices cannot have produced, whatever their true values."""

from collections.abc import Iterator
from functools import lru_cache
from math import log

import numpy as np

from veilband.privacy.plan import CERTAIN, Plan
from veilband.stats.levels import margin
from veilband.stats.tally import Counts, Tally
from veilband.stats.variance import Floats, coverage_of

FALSE_ALARMS = 1e-3
"""The most that the chance can be that a result of honest reports names any level, over all its periods."""


def implausible_levels(tally: Tally) -> tuple[int, ...]:
    """The levels at which a question, or a cell or category of one, has a count that is too far out.

    Each count is a sum of independent or negatively associated coins, so Chernoff's bound holds at any size.
    The whole tally is tested, and each stratum.
    """
    if not tally.strata:
        return ()
    plan = tally.plan
    parts = [tally.counts, *tally.strata.values()] if len(tally.strata) > 1 else [tally.counts]
    rows = [(at, number, counts) for at, part in enumerate(parts) for number, counts in part.items()]
    owners, numbers, found = zip(*rows, strict=True)
    levels, chances, least, most, cells = _honest(plan)[list(numbers)].T
    levels, lengths = levels.astype(np.intp), cells.astype(np.intp) + 1

    # A question's last count is its answers, which are tested against its level's reports.
    hits = np.concatenate(found).astype(np.float64)
    ends = lengths.cumsum() - 1
    crowds = np.array(owners) * len(plan.study.levels) + levels
    trials, least, most, levels = np.repeat([hits[ends], least, most, levels], lengths, axis=1)
    trials[ends], least[ends], most[ends] = np.bincount(crowds, hits[ends])[crowds], 0.0, chances
    tests = np.concatenate([[hits, trials, least, most, levels], *_categories(tally)], axis=1)

    surprise = _surprise_limit(plan, tests.shape[1])
    return tuple(sorted(set(tests[4, _surprise(*tests[:4]) > surprise].astype(int).tolist())))


def unnoticed_shifts(plan: Plan, people: Floats, dishonest: float) -> list[float]:
    """For each target, about how far so many dishonest devices could move an even share and not be found.

    `people` counts the honest ones at each level. The dishonest pick a level and a question, all name one
    category, and stop short of what the tests above would notice.
    """
    limit, shifts = _surprise_limit(plan, int(_honest(plan)[:, -1].sum())), []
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


def _surprise_limit(plan: Plan, tests: int) -> float:
    """Bonferroni's bound, over both tails of each test in each period that a result can have."""
    return log(2 * tests * plan.study.round_count / FALSE_ALARMS)


@lru_cache(maxsize=64)
def _honest(plan: Plan) -> Floats:
    """For each question: its level, its chance, the least and most chance of support, and its cells."""
    randomisers = map(plan.randomiser, range(len(plan.questions)))
    return np.array(
        [
            (question.level, question.chance / CERTAIN, each.least_support, each.p, each.cells)
            for question, each in zip(plan.questions, randomisers, strict=True)
        ]
    )


def _categories(tally: Tally) -> Iterator[Floats]:
    """The tests of each attribute in a joint question. At most one of a category's cells is the true one."""
    for number, counts in tally.counts.items():
        question, randomiser = tally.plan.questions[number], tally.plan.randomiser(number)
        # Only sets of a fixed size make their cells' support negatively associated.
        if len(question.attributes) > 1 and randomiser.least_support == randomiser.q:
            for position in question.attributes:
                support: Counts = margin(tally.plan, number, counts, (position,))[:-1]
                merged, q = randomiser.cells // len(support), randomiser.q
                test = np.empty((5, len(support)))
                test[0] = support
                test[1:].T[:] = counts[-1] * merged, q, q + (randomiser.p - q) / merged, question.level
                yield test


def _surprise(hits: Floats, trials: Floats, least: Floats, most: Floats) -> Floats:
    """Minus the log of Chernoff's bound on a count so far out, under the honest chance that suits it best."""
    seen = (hits / trials).clip(1e-300, 1 - 1e-16)
    honest = seen.clip(least, most).clip(1e-300, 1 - 1e-16)
    divergence: Floats = seen * np.log(seen / honest) + (1 - seen) * np.log((1 - seen) / (1 - honest))
    return trials * divergence
