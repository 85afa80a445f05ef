"""From a tally to estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Literal

import numpy as np

from veilband.errors import DataError
from veilband.stats.dependence import independence_p
from veilband.stats.estimates import Distribution, Estimates, Mean, Share
from veilband.stats.intervals import Cells, Poolings, bounds, poolings_of
from veilband.stats.measurements import Sample, measure
from veilband.stats.outcomes import mean_outcome
from veilband.stats.plausibility import implausible_levels
from veilband.stats.point_estimates import PointEstimates
from veilband.stats.tails import normal_reach
from veilband.stats.tally import Tally
from veilband.study.study import AttributeSet


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What an answer is to hold."""

    confidence: float = 0.95
    assume_independent: bool = False
    attributes: Sequence[int] | None = None
    crosstabs: Sequence[AttributeSet] | None = None
    """For either, None asks for all."""
    among: dict[str, list[str]] = field(default_factory=dict)
    """The public groups that the tallies are limited to."""
    by_period: bool = False
    """Whether periods are kept apart. Then, as among groups, nothing is shrunk: it would narrow gaps."""
    within: bool = True
    """Whether to give the shares within cross-tabs' rows and columns, and among those with a value."""
    tally: Literal["by-stratum", "pooled", "none"] = "by-stratum"
    """How much of the tally travels, for figures."""


def estimate_tally(tally: Tally, asked: Asked, rounds_pooled: int = 1) -> Estimates:
    """A target's figures do not depend on which others are asked for."""
    study, reach = tally.plan.study, normal_reach(asked.confidence)
    sample = Sample(tally, rounds_pooled, implausible_levels(tally), reach, asked.assume_independent)
    estimates = PointEstimates(sample, shrink=not (asked.among or asked.by_period))
    positions = range(len(study.attributes)) if asked.attributes is None else asked.attributes
    singles = [(at,) for at in positions if study.attributes[at].has_categories]
    targets = [*singles, *map(tuple, study.crosstabs if asked.crosstabs is None else asked.crosstabs)]
    most = None if asked.within else 1
    found = [list(islice(_distributions(sample, target, estimates), most)) for target in targets]
    return Estimates(
        reports=tally.reports,
        reports_by_level=tuple(tally.reports_by_level),
        attributes=tuple(whole for whole, *_ in found[: len(singles)]),
        crosstabs=tuple(whole for whole, *_ in found[len(singles) :]),
        within=tuple(part for _, *parts in found for part in parts),
        means=tuple(filter(None, (_mean(sample, at) for at in positions if at in study.means))),
        implausible_levels=sample.implausible,
        adjustments=tuple(sorted(estimates.adjustments)),
    )


def _mean(sample: Sample, position: int) -> Mean | None:
    study = sample.tally.plan.study
    try:
        figure, answers = measure(sample, mean_outcome(study, position))
    except DataError:
        return None
    if (figure.low, figure.high) == study.attributes[position].mean_range:
        return None
    return Mean(
        attribute=study.attributes[position].name,
        estimate=figure.estimate,
        low=figure.low,
        high=figure.high,
        standard_error=figure.standard_error,
        answers=answers,
    )


def _distributions(sample: Sample, target: AttributeSet, estimates: PointEstimates) -> Iterator[Distribution]:
    """The target's distribution in the whole population, then those within its rows and columns."""
    members = [sample.tally.plan.study.attributes[position] for position in target]
    names = tuple(member.name for member in members)
    if (reading := estimates.reading(target)) is None:
        yield Distribution(attributes=names, shares=(), answers=0)
        return
    levels = reading.levels
    poolings, cells = poolings_of(levels, sample.assume_independent), np.arange(len(levels.pilot))

    (columns,) = _columns(estimates, target, poolings, cells[None], sample.reach)
    labels = product(*(member.categories for member in members))
    yield Distribution(
        attributes=names,
        shares=tuple(map(Share, labels, *columns, levels.unbiased.tolist())),
        answers=levels.answers,
        independence_p=independence_p(levels, reading.patterns),
    )

    # Only the first attribute, or either of two: the parts then hold at most four shares for each cell.
    for axis, subject in enumerate(members if len(members) == 2 else members[:1]):
        others = members[:axis] + members[axis + 1 :]
        for with_value in [False] * bool(others) + [True] * (not subject.required and subject.size > 2):
            table = cells.reshape([member.size for member in members])
            groups = table.swapaxes(0, axis).reshape(subject.size, -1).T
            categories = [(category,) for category in subject.categories[: subject.size - with_value]]
            givens = product(*([(other.name, category) for category in other.categories] for other in others))
            rows = _columns(estimates, target, poolings, groups[:, : len(categories)], sample.reach)
            for given, columns in zip(givens, rows, strict=True):
                yield Distribution(
                    attributes=(subject.name,),
                    # A ratio has no unbiased estimate.
                    shares=tuple(map(Share, categories, *columns, [None] * len(categories))),
                    answers=levels.answers,
                    given=given,
                    with_value=with_value,
                )


def _columns(
    estimates: PointEstimates, target: AttributeSet, poolings: Poolings, groups: Cells, reach: float
) -> Iterator[tuple[list[float], list[float], list[float]]]:
    """For each row of cells, their estimates, low ends and high ends, as shares within that row."""
    shares = estimates.within(target, groups)
    low, high, bounded = bounds(poolings, groups, reach)
    if bounded:
        estimates.adjustments.add("bias-bounded")
    return zip(
        shares.tolist(), np.minimum(low, shares).tolist(), np.maximum(high, shares).tolist(), strict=True
    )
