"""The best point estimates from one tally."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from veilband.stats.levels import Levels, levels_of
from veilband.stats.link import Link, carried_over, link_of, patterns_of, pooled
from veilband.stats.simplex import product, raked, shrunk_shares, trend
from veilband.stats.tally import Tally
from veilband.stats.variance import Floats, coverage_of, mean_variance
from veilband.study.study import Group

_CLEAR_EVIDENCE = 3.0
_FEWEST_SMOOTH_BANDS = 8


@dataclass(frozen=True, eq=False)
class Reading:
    """What a target's own answers say. There is no link with one level, or if independence is assumed."""

    levels: Levels
    patterns: Floats
    link: Link | None


class Points:
    """`reading(target)` and `shares(target)` are each worked out once, since targets draw on one another."""

    def __init__(self, tally: Tally, repeats: int, assume_independent: bool) -> None:
        self._tally = tally
        self._study = tally.plan.study
        self._repeats = repeats
        self._assume_independent = assume_independent
        self._coverage = coverage_of(tally.plan)
        self._reports = np.array(tally.reports_by_level, np.float64)
        self.reading = cache(self._reading)
        self.shares = cache(self._shares)

    def _levels(self, target: Group) -> Levels | None:
        return levels_of(self._tally, target, self._coverage(target), self._reports, self._repeats)

    def _reading(self, target: Group) -> Reading | None:
        if (levels := self._levels(target)) is None:
            return None
        patterns = patterns_of(levels)
        linkable = len(patterns) and not self._assume_independent
        return Reading(levels, patterns, link_of(levels, patterns, levels.shares) if linkable else None)

    def _shares(self, target: Group) -> Floats:
        margins = [self.shares((position,)) for position in target] if len(target) > 1 else []
        cells = self._study.cells(target)
        centre = product(margins) if margins else np.full(cells, 1 / cells)
        if (reading := self.reading(target)) is None:
            return centre
        levels = reading.levels
        point = self._pooled(target, reading)
        variance = float(mean_variance(levels.pooled_terms(levels.by_precision), levels.pilot))
        if margins:
            return raked(shrunk_shares(point, centre, 0, variance), margins, 1 / (levels.answers + 1000))
        if (bands := len(self._study.attributes[target[0]].edges) + 1) < _FEWEST_SMOOTH_BANDS:
            return shrunk_shares(point, centre, 0, variance)
        smooth, waves = trend(point[:bands], variance)
        return shrunk_shares(point, np.concatenate([smooth, point[bands:]]), waves + cells - bands, variance)

    def _pooled(self, target: Group, reading: Reading) -> Floats:
        levels = reading.levels
        if reading.link is None:
            return levels.by_precision @ levels.shares
        expected = self._expected(target, reading.link.evidence) if len(target) == 1 else None
        if expected is None:
            return pooled(levels, reading.link.departures)
        expected = expected[levels.heard]
        rest = link_of(levels, reading.patterns, levels.shares - expected)
        return pooled(levels, expected + rest.departures, expected)

    def _expected(self, target: Group, evidence: float) -> Floats | None:
        """The departures passed on by the most clearly linked attribute that is asked along with this one."""
        evidence, source = max(evidence, _CLEAR_EVIDENCE), None
        for partner in self._coverage(target).partners:
            other = self.reading((partner,))
            if other and other.link and other.link.evidence > evidence:
                evidence, source = other.link.evidence, (partner, other.levels, other.link)
        if source is None or (pair := self._levels((source[0], *target))) is None:
            return None
        _, levels, link = source
        departures = np.zeros((len(levels.heard), len(levels.pilot)))
        departures[levels.heard] = link.departures
        return carried_over(departures, pair, levels.by_size @ link.departures)
