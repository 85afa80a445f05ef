"""How estimates fare against the truth over a simulation's trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from veilband.sources.tables.counts import TrueCounts
from veilband.stats.estimates import Estimates
from veilband.stats.sizing import Sizing
from veilband.stats.variance import Floats
from veilband.study import Study


@dataclass(frozen=True)
class Score:
    """Of a distribution's shares, averaged over its categories, or of a mean, in its attribute's unit.

    Errors are None if no trial gave such an estimate. A trial without one counts the whole range.
    """

    attributes: tuple[str, ...]
    squared_error: float | None
    """Summed over the categories."""
    error: float | None
    """The root mean square."""
    unbiased_error: float | None
    margin: float
    planned_margin: float
    coverage: float
    among: str | None
    """A public group's category, such as "arm=control"."""
    true_mean: float | None
    estimated_mean: float | None
    """The average over the trials."""


class Scorecard:
    def __init__(self, truth: TrueCounts) -> None:
        self._study, self._shares, self._means = truth.study, truth.shares, truth.means
        self._trials: list[list[Floats]] = []
        self.mix = [0] * len(truth.study.levels)
        """The reports at each level, in all trials."""

    def add(self, estimates: Estimates) -> None:
        figures = []
        for found, truth in zip((*estimates.attributes, *estimates.crosstabs), self._shares, strict=True):
            table = [(share.estimate, share.unbiased, share.low, share.high) for share in found.shares]
            figures.append(_figures(table or [(None, None, 0, 1)], truth))
        means = {mean.attribute: (mean.estimate, None, mean.low, mean.high) for mean in estimates.means}
        for name, mean in self._means.items():
            figures.append(_figures([means.get(name, (None, None, *_mean_range(self._study, name)))], mean))
        self._trials.append(figures)
        self.mix = np.add(self.mix, estimates.reports_by_level).tolist()

    def scores(self, sizing: Sizing, participants: int, among: str | None) -> Iterator[Score]:
        averages = np.ma.masked_invalid(self._trials).mean(axis=0).tolist()
        figures = sizing.targets + [each for each in sizing.means if each.attributes[0] in self._means]
        for at, (figure, average) in enumerate(zip(figures, averages, strict=True)):
            (squared, unbiased, margin, coverage, estimate), width = average, figure.range_width
            yield Score(
                attributes=figure.attributes,
                squared_error=squared and squared * (1 if width else len(self._shares[at])),
                error=squared and squared**0.5,
                unbiased_error=unbiased and unbiased**0.5,
                margin=margin,
                planned_margin=sizing.margin(figure, participants) * (width or 1),
                coverage=coverage,
                among=among,
                true_mean=self._means[figure.attributes[0]] if width else None,
                estimated_mean=estimate if width else None,
            )


def total_error(study: Study, scores: Sequence[Score]) -> float:
    """The squared errors of everyone, each times its priority, and a mean's as a part of its range."""
    total = 0.0
    for score in scores:
        if score.among is None and score.squared_error:
            name, *others = score.attributes
            low, high = (0, 1) if score.true_mean is None else _mean_range(study, name)
            priority = 1 if others else study.attribute(name).priority
            total += priority * score.squared_error / (high - low) ** 2
    return total


def _mean_range(study: Study, name: str) -> tuple[float, float]:
    return study.attribute(name).mean_range or (0, 1)


def _figures(table: Sequence[Sequence[float | None]], truth: ArrayLike) -> Floats:
    """Means over the rows: the two estimates' squared errors, the half-width, coverage, and the estimate."""
    estimate, unbiased, low, high = np.array(table, np.float64).T
    covered = (low <= truth) & (truth <= high)
    parts = (estimate - truth) ** 2, (unbiased - truth) ** 2, (high - low) / 2, covered, estimate
    return np.array([np.mean(part) for part in parts])
