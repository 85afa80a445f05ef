"""Choosing each level's questions."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from math import floor, fsum, sqrt

from veilband.mechanisms import MECHANISMS
from veilband.privacy.plan import CERTAIN, Plan, Question
from veilband.privacy.randomiser import randomiser_of
from veilband.stats.design import design
from veilband.study import Study, limits


@lru_cache(maxsize=64)
def plan_for(study: Study) -> Plan:
    """The study's plan. The same study always gets the same one, and every level covers every target."""
    levels = range(len(study.levels))
    return Plan(study, tuple(question for level in levels for question in _questions(study, level)))


def _questions(study: Study, level: int) -> Iterator[Question]:
    best = cache(partial(randomiser_of(study).best_size, study, level))

    @cache
    def cost(cells: int) -> float:
        a, b = best(cells)[1]
        return cells * a + b

    def mean_variance(grid: int, position: int) -> float:
        """Of one answer about the mean alone, if values are spread evenly over a range of 1."""
        a, b = best(study.cells((position,), grid))[1]
        return a * grid * (grid + 1) / (12 * (grid - 1)) + b * (1 / 12 + 1 / (6 * (grid - 1) ** 2))

    means = [study.mean_position(position) for position in study.means]
    grid = min(_grids(study), key=lambda grid: fsum(mean_variance(grid, at) for at in means))

    # A target's squared error, in units of `cost`. Without noise, a mean's equals two even categories'.
    spreads = {target: 1 - 1 / study.cells(target) for target in study.targets}
    for target in study.mean_targets:
        spreads[target] = 6 * mean_variance(grid, max(target)) / cost(study.cells((max(target),), grid))
    priorities = {
        target: study.attribute_at(target[0]).priority if len(target) == 1 else 1.0 for target in spreads
    }

    if MECHANISMS[study.mechanism].joint:
        weights = {target: spread * priorities[target] for target, spread in spreads.items()}
        cells = partial(study.cells, grid=grid)
        # Pairs are cheapest at the least strict level, and with one level there is no link to pass on.
        chances = dict(sorted(design(cells, weights, cost, 0 < level == len(study.levels) - 1).items()))
    else:
        chances = {target: sqrt(priority) for target, priority in priorities.items()}
    for asked, chance in zip(chances, _whole_chances(list(chances.values())), strict=True):
        size = best(study.cells(asked, grid))[0]
        yield Question(level, asked, size, chance, grid if study.holds_mean(asked) else 0)


def _grids(study: Study) -> list[int]:
    """The numbers of points that every mean has room for, in its cross-tabs too."""
    if not study.means:
        return [0]
    grids = range(2, limits.GRID + 1)
    return [
        grid for grid in grids if all(study.cells(each, grid) <= limits.CELLS for each in study.mean_targets)
    ]


def _whole_chances(amounts: Sequence[float]) -> list[int]:
    """Whole numbers in about these proportions, none of them 0, that add up to `CERTAIN`."""
    scale = (CERTAIN - len(amounts)) / fsum(amounts)
    chances = [1 + floor(amount * scale) for amount in amounts]
    by_remainder = sorted(range(len(chances)), key=lambda at: -(amounts[at] * scale % 1))
    for at in by_remainder[: CERTAIN - sum(chances)]:
        chances[at] += 1
    return chances
