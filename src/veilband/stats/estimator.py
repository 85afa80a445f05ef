"""From a tally to estimates."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from veilband.stats.chance import normal_reach
from veilband.stats.estimates import Distribution, Estimates, Share
from veilband.stats.intervals import Cells, Spread, bounds, spread_of
from veilband.stats.link import independence_p
from veilband.stats.points import Points
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats
from veilband.study import Study
from veilband.study.study import Group


def estimate_tally(
    tally: Tally,
    *,
    confidence: float = 0.95,
    assume_independent: bool = False,
    rounds_pooled: int = 1,
    attributes: Sequence[int] | None = None,
    crosstabs: Sequence[Group] | None = None,
) -> Estimates:
    """Estimate the given attributes and cross-tabs, or all that the study declares.

    A target's figures do not depend on which others are asked for.
    """
    study, reach = tally.plan.study, normal_reach(confidence)
    points = Points(tally, max(1, min(study.per_device, rounds_pooled)), assume_independent)
    singles = [(at,) for at in (range(len(study.attributes)) if attributes is None else attributes)]
    targets = [*singles, *map(tuple, study.crosstabs if crosstabs is None else crosstabs)]
    found = [list(_distributions(study, target, points, reach, assume_independent)) for target in targets]
    by_level = tuple(tally.reports_by_level)
    return Estimates(
        reports=sum(by_level),
        reports_by_level=by_level,
        attributes=tuple(whole for whole, *_ in found[: len(singles)]),
        crosstabs=tuple(whole for whole, *_ in found[len(singles) :]),
        within=tuple(part for _, *parts in found for part in parts),
    )


def _distributions(
    study: Study, target: Group, points: Points, reach: float, assume_independent: bool
) -> Iterator[Distribution]:
    """The target's distribution in the whole population, then those within groups."""
    reading, estimate = points.reading(target), points.shares(target)
    spread = spread_of(reading.levels, assume_independent) if reading else None
    answers = reading.levels.answers if reading else 0
    members = [study.attributes[position] for position in target]
    cells = np.arange(len(estimate))

    (figures,) = _figures(estimate, spread, cells[None], reach)
    labels = product(*(member.categories for member in members))
    unbiased = reading.levels.unbiased.tolist() if reading else [None] * len(cells)
    yield Distribution(
        attributes=tuple(member.name for member in members),
        shares=tuple(map(Share, labels, *figures, unbiased)),
        answers=answers,
        independence_p=independence_p(reading.levels, reading.patterns) if reading else None,
    )

    # Only the first attribute, or either of two: the groups then hold at most four shares for each cell.
    for axis, subject in enumerate(members if len(members) == 2 else members[:1]):
        others = members[:axis] + members[axis + 1 :]
        for with_value in [False] * bool(others) + [True] * (not subject.required and subject.size > 2):
            table = cells.reshape([member.size for member in members])
            groups = table.swapaxes(0, axis).reshape(subject.size, -1).T
            categories = [(category,) for category in subject.categories[: subject.size - with_value]]
            givens = product(*([(other.name, category) for category in other.categories] for other in others))
            rows = _figures(estimate, spread, groups[:, : len(categories)], reach)
            for given, figures in zip(givens, rows, strict=True):
                yield Distribution(
                    attributes=(subject.name,),
                    # A ratio has no unbiased estimate.
                    shares=tuple(map(Share, categories, *figures, [None] * len(categories))),
                    answers=answers,
                    given=given,
                    with_value=with_value,
                )


def _figures(
    estimate: Floats, spread: Spread | None, groups: Cells, reach: float
) -> Iterator[tuple[list[float], list[float], list[float]]]:
    """For each group, its cells' estimates, low ends and high ends."""
    shares = estimate[groups]
    shares += ~shares.any(axis=1, keepdims=True)  # even, in a group that is estimated to be empty
    shares /= shares.sum(axis=1, keepdims=True)
    low, high = bounds(spread, groups, reach) if spread else (0.0, 1.0)
    low, high = np.maximum(np.minimum(low, shares), 0.0), np.minimum(np.maximum(high, shares), 1.0)
    return zip(shares.tolist(), low.tolist(), high.tolist(), strict=True)
