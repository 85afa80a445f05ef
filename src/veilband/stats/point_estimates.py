"""The best point estimates from one tally."""

from dataclasses import dataclass

import numpy as np

from veilband.stats.dependence import Dependence, carried_over, dependence_of, patterns_of, pooled
from veilband.stats.estimates import Adjustment
from veilband.stats.intervals import Cells
from veilband.stats.levels import Levels, levels_of
from veilband.stats.measurements import Sample
from veilband.stats.simplex import nearest_shares, raked, shrunk_shares, trend
from veilband.stats.variance import Floats, coverage_of, mean_variance
from veilband.study.study import AttributeSet

_CLEAR_EVIDENCE = 3.0
_FEWEST_SMOOTH_BANDS = 8


@dataclass(frozen=True, eq=False)
class Reading:
    """What a target's own answers say. There is no link with one level, or if independence is assumed."""

    levels: Levels
    patterns: Floats
    dependence: Dependence | None


class PointEstimates:
    """`reading(target)` and `shares(target)` are each worked out once, since targets draw on one another."""

    def __init__(self, sample: Sample, shrink: bool) -> None:
        self._sample = sample
        self._study = sample.tally.plan.study
        self._shrink = shrink
        self._coverage = coverage_of(sample.tally.plan)
        self._readings: dict[AttributeSet, Reading | None] = {}
        self._estimates: dict[AttributeSet, Floats] = {}
        self.adjustments: set[Adjustment] = set()

    def reading(self, target: AttributeSet) -> Reading | None:
        if target not in self._readings:
            if len(target) > 1:
                # No other target draws on a cross-tab, so only the latest is kept.
                self._readings = {each: found for each, found in self._readings.items() if len(each) == 1}
            self._readings[target] = self._reading(target)
        return self._readings[target]

    def shares(self, target: AttributeSet) -> Floats:
        if target not in self._estimates:
            self._estimates[target] = self._shares(target)
        return self._estimates[target]

    def within(self, target: AttributeSet, groups: Cells) -> Floats:
        """Each cell's share of its row of `groups`."""
        shares = self.shares(target)[groups]
        shares += ~shares.any(axis=1, keepdims=True)  # even, in a group that is estimated to be empty
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def _levels(self, target: AttributeSet) -> Levels | None:
        sample = self._sample
        return levels_of(sample.tally, target, self._coverage(target), sample.repeats, sample.implausible)

    def _reading(self, target: AttributeSet) -> Reading | None:
        if (levels := self._levels(target)) is None:
            return None
        patterns = patterns_of(levels)
        linkable = len(patterns) and not self._sample.assume_independent
        return Reading(levels, patterns, dependence_of(levels, patterns, levels.shares) if linkable else None)

    def _shares(self, target: AttributeSet) -> Floats:
        reading = self.reading(target)
        assert reading is not None
        levels, point = reading.levels, self._pooled(target, reading)
        if len(target) > 1:
            # A cross-tab is not drawn toward unrelated attributes, and raking keeps its odds ratios.
            cells = nearest_shares(point)
            if any(self.reading((position,)) is None for position in target):
                return cells
            return raked(
                cells, [self.shares((position,)) for position in target], 1 / (levels.answers + 1000)
            )
        if not self._shrink:
            return nearest_shares(point)
        variance = float(mean_variance(levels.pooled_terms(levels.by_precision), levels.pilot))
        centre, fitted = np.full(len(point), 1 / len(point)), 0
        if (bands := len(self._study.attributes[target[0]].edges) + 1) >= _FEWEST_SMOOTH_BANDS:
            smooth, waves = trend(point[:bands], variance)
            centre, fitted = np.concatenate([smooth, point[bands:]]), waves + len(point) - bands
        shares, pull = shrunk_shares(point, centre, fitted, variance)
        if pull:
            self.adjustments.add("smoothed" if bands >= _FEWEST_SMOOTH_BANDS else "shrunk")
        return shares

    def _pooled(self, target: AttributeSet, reading: Reading) -> Floats:
        levels = reading.levels
        if len(levels.shares) > 1:
            self.adjustments.add("by-precision")
        if reading.dependence is None:
            return levels.by_precision @ levels.shares
        self.adjustments.add("link-corrected")
        expected = self._expected(target, reading.dependence.evidence) if len(target) == 1 else None
        if expected is None:
            return pooled(levels, reading.dependence.departures)
        expected = expected[levels.heard]
        rest = dependence_of(levels, reading.patterns, levels.shares - expected)
        return pooled(levels, expected + rest.departures, expected)

    def _expected(self, target: AttributeSet, evidence: float) -> Floats | None:
        """The departures passed on by the most clearly linked attribute that is asked along with this one."""
        evidence, source = max(evidence, _CLEAR_EVIDENCE), None
        for partner in self._coverage(target).partners:
            other = self.reading((partner,))
            if other and other.dependence and other.dependence.evidence > evidence:
                evidence, source = other.dependence.evidence, (partner, other.levels, other.dependence)
        if source is None or (pair := self._levels((source[0], *target))) is None:
            return None
        _, levels, dependence = source
        departures = np.zeros((len(levels.heard), len(levels.pilot)))
        departures[levels.heard] = dependence.departures
        return carried_over(departures, pair, levels.by_size @ dependence.departures)
