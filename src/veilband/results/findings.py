"""What a reader must know before trusting the numbers, in words. Every outlet shows these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from veilband.results.wording import among, plus_minus, title
from veilband.stats.estimates import THIN_MARGIN, Distribution, Estimates, Mean
from veilband.text import listed

LINK_FALSE_ALARMS = 0.01
"""The chance that a whole result names any link where there is none."""

FEWEST_ANSWERS = 100
"""Below this, an interval is narrow only where clipping at 0 or 1 has cut it short."""

THIN = "Too thin to read"

_MOST_NAMED_GROUPS = 3

Periods = Sequence[Sequence[Distribution]]
"""The distributions of each period, without those that no report describes."""


class Finding(NamedTuple):
    kind: Literal["empty", "implausible", "thin", "linked"]
    attributes: tuple[str, ...]
    """The attributes and cross-tabs that it is about."""
    text: str


def margin(distribution: Distribution) -> float:
    """Half of the widest interval."""
    return max(share.high - share.low for share in distribution.shares) / 2


def is_thin(subject: Distribution | Mean) -> bool:
    return subject.answers < FEWEST_ANSWERS or (isinstance(subject, Distribution) and _is_wide(subject))


def is_thin_figure(row: Mapping[str, Any]) -> bool:
    """The same for a figure's row, whose ends and number of reports may be unknown."""
    if row["low"] is None or row["high"] is None or 0 < (row["reports"] or 0) < FEWEST_ANSWERS:
        return True
    return bool(row["figure"] == "share" and row["high"] - row["low"] > 2 * THIN_MARGIN)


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


def flags(period: Estimates, subject: Distribution | Mean, threshold: float) -> list[str]:
    """The findings on one distribution or mean, short enough to stand beside its chart."""
    checks = {
        "Some reports are implausible": period.implausible_levels,
        THIN: is_thin(subject),
        "Seems linked to the privacy level": isinstance(subject, Distribution)
        and is_linked(subject, threshold),
    }
    return [words for words, holds in checks.items() if holds]


def empty(waiting: int) -> Finding:
    if waiting:
        return Finding("empty", (), "There are no estimates here yet: all the reports are still waiting.")
    return Finding("empty", (), "There are no reports here yet. Ask again once devices have reported.")


def undescribed(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        reason = "Each report describes only some of the attributes. Wait for more reports."
        yield Finding("empty", tuple(names), f"No report describes {listed(names)} yet. {reason}")


def implausible(budgets: Sequence[str], names: Sequence[str]) -> Iterator[Finding]:
    if budgets:
        yield Finding(
            "implausible",
            tuple(names),
            f"The reports at ε = {', '.join(budgets)} are implausible: honest devices could hardly have sent "
            "them, so some devices may be faulty or dishonest. The intervals allow their senders any "
            "values, and the estimates leave them out where other levels have reports. "
            "Tell the study lead before you rely on this.",
        )


def thin(periods: Periods) -> Iterator[Finding]:
    by_period = [list(filter(is_thin, period)) for period in periods]
    if found := [distribution for period in by_period for distribution in period]:
        several = len(periods) > 1
        when = f" in {sum(map(bool, by_period))} of {len(periods)} periods with reports" if several else ""
        advice = "Pool more rounds, or wait for more reports." if several else "Wait for more reports."
        text = f"The data is too thin to read for {listed(_names(found))}{when}: {_why_thin(found)}. {advice}"
        yield Finding("thin", _names(found), text)


def thin_within(groups: Iterable[Distribution]) -> Iterator[Finding]:
    if found := list(filter(is_thin, groups)):
        names = list(dict.fromkeys(f"{title(group)} among {among(group)}" for group in found))
        more = len(names) - _MOST_NAMED_GROUPS
        which = "; ".join(names[:_MOST_NAMED_GROUPS] + [f"and {more:,} more"] * (more > 0))
        text = f"Some shares within groups are too thin to read ({which}): {_why_thin(found)}."
        yield Finding("thin", _names(found), text)


def thin_means(means: Iterable[Mean]) -> Iterator[Finding]:
    if names := tuple(dict.fromkeys(mean.attribute for mean in means if is_thin(mean))):
        text = (
            f"A mean of {listed(names)} is too thin to read: it rests on fewer than {FEWEST_ANSWERS} reports."
        )
        yield Finding("thin", names, text)


def linked(periods: Periods, assume_independent: bool, plausible: bool) -> Iterator[Finding]:
    threshold = link_threshold(periods)
    if names := _names(each for period in periods for each in period if is_linked(each, threshold)):
        if assume_independent:
            meaning = (
                "These estimates assume that there is no link, so they and their intervals may be wrong. "
                "Ask again without assuming independence."
            )
        elif plausible:
            meaning = (
                "The estimates and their intervals allow for this if every device is honest. "
                "A few false reports would look the same, and could move them."
            )
        else:
            meaning = "The implausible reports may be the cause."
        yield Finding(
            "linked",
            names,
            f"The choice of privacy level seems linked to {listed(names)}: people who chose more "
            f"privacy appear to differ from the others. {meaning}",
        )


def _names(distributions: Iterable[Distribution]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(title, distributions)))


def _why_thin(found: Sequence[Distribution]) -> str:
    reason = (
        f"intervals reach {plus_minus(max(map(margin, found)))}"
        if any(map(_is_wide, found))
        else f"it rests on fewer than {FEWEST_ANSWERS} reports"
    )
    return f"{reason}, so differences may be only noise"
