"""What a reader must know before trusting the numbers, in words. Every outlet shows these."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from veilband.results.wording import plus_minus, title
from veilband.stats.estimates import THIN_MARGIN, Distribution
from veilband.text import listed

LINK_FALSE_ALARMS = 0.01
"""The chance that a whole result names any link where there is none."""

# Below this, an interval is narrow only where clipping at 0 or 1 has cut it short.
_FEWEST_ANSWERS = 100

Periods = Sequence[Sequence[Distribution]]
"""The distributions of each period that has reports."""


class Finding(NamedTuple):
    kind: Literal["empty", "thin", "linked"]
    attributes: tuple[str, ...]
    """The attributes and cross-tabs that it is about."""
    text: str


def margin(distribution: Distribution) -> float:
    """Half of the widest interval."""
    return max(share.high - share.low for share in distribution.shares) / 2


def is_thin(distribution: Distribution) -> bool:
    return distribution.answers < _FEWEST_ANSWERS or _is_wide(distribution)


def _is_wide(distribution: Distribution) -> bool:
    # Among many small categories, intervals of a few points already hide the shape.
    largest = max(share.estimate for share in distribution.shares)
    return margin(distribution) > min(THIN_MARGIN, largest / 2)


def link_threshold(periods: Periods) -> float:
    """The p-value below which a link is named: Bonferroni's bound over all the tests."""
    tests = sum(each.independence_p is not None for period in periods for each in period)
    return LINK_FALSE_ALARMS / max(tests, 1)


def is_linked(distribution: Distribution, threshold: float) -> bool:
    return distribution.independence_p is not None and distribution.independence_p < threshold


def flags(distribution: Distribution, threshold: float) -> list[str]:
    """The findings on one distribution, short enough to stand beside its chart."""
    checks = {
        "Too thin to read": is_thin(distribution),
        "Seems linked to the privacy level": is_linked(distribution, threshold),
    }
    return [words for words, holds in checks.items() if holds]


def find(periods: Periods, assume_independent: bool) -> list[Finding]:
    if not periods:
        return [Finding("empty", (), "There are no reports here yet. Ask again once devices have reported.")]
    return [*_thin(periods), *_linked(periods, assume_independent)]


def _thin(periods: Periods) -> Iterator[Finding]:
    by_period = [list(filter(is_thin, period)) for period in periods]
    if thin := [distribution for period in by_period for distribution in period]:
        names = tuple(dict.fromkeys(map(title, thin)))
        several = len(periods) > 1
        when = f" in {sum(map(bool, by_period))} of {len(periods)} periods with reports" if several else ""
        advice = "Pool more rounds, or wait for more reports." if several else "Wait for more reports."
        reason = (
            f"intervals reach {plus_minus(max(map(margin, thin)))}"
            if any(map(_is_wide, thin))
            else f"it rests on fewer than {_FEWEST_ANSWERS} reports"
        )
        yield Finding(
            "thin",
            names,
            f"The data is too thin to read for {listed(names)}{when}: {reason}, so differences may be "
            f"only noise. {advice}",
        )


def _linked(periods: Periods, assume_independent: bool) -> Iterator[Finding]:
    threshold = link_threshold(periods)
    linked = (each for period in periods for each in period if is_linked(each, threshold))
    if names := tuple(dict.fromkeys(map(title, linked))):
        meaning = (
            "These estimates assume that there is no link, so they and their intervals may be wrong. "
            "Ask again without assuming independence."
            if assume_independent
            else "The estimates and their intervals allow for this."
        )
        yield Finding(
            "linked",
            names,
            f"The choice of privacy level seems linked to {listed(names)}: people who chose more "
            f"privacy appear to differ from the others. {meaning}",
        )
