"""Numbers and names as every outlet words them."""

from veilband.stats.estimates import Distribution, Period

JOIN = " × "


def title(distribution: Distribution) -> str:
    return JOIN.join(distribution.attributes)


def among(group: Distribution) -> str:
    """A group, in words that follow "among"."""
    conditions = [f"{attribute} = {category}" for attribute, category in group.given]
    return ", ".join(conditions + ["those with a value"] * group.with_value)


def dates(first: Period, last: Period) -> str:
    """The days from one period to another, or nothing in a study without rounds."""
    return " to ".join(day for day in dict.fromkeys((first.first_day, last.last_day)) if day)


def percent(share: float, high: float | None = None) -> str:
    """A share. Those of one interval get the same decimals, which its `high` end decides."""
    return f"{_hundredths(share, high or share)}%"


def plus_minus(margin: float) -> str:
    return f"±{_hundredths(margin, margin)} points"


def interval(low: float, high: float) -> str:
    return f"{_hundredths(low, high)}–{_hundredths(high, high)}"


def intervals(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _hundredths(share: float, size: float) -> str:
    return f"{100 * share:.{2 if 0 < size < 0.01 else 1}f}"
