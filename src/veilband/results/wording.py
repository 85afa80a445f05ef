"""Numbers and names as every outlet words them."""

from collections.abc import Iterable, Mapping
from math import floor, log10
from typing import Any

from veilband.stats.estimates import Distribution
from veilband.study import Study
from veilband.text import counted

JOIN = " × "

_MOST_DECIMALS = 6


def title(distribution: Distribution) -> str:
    return JOIN.join(distribution.attributes)


def labels(study: Study, names: Iterable[str]) -> str:
    """Attributes as the study words them for people."""
    attributes = (study.attribute(name) for name in names)
    return JOIN.join(
        each.title
        if each.unit.casefold() in each.title.casefold().split() or not each.unit
        else f"{each.title} ({each.unit})"
        for each in attributes
    )


def among(group: Distribution) -> str:
    """A group, in words that follow "among"."""
    conditions = [f"{attribute} = {category}" for attribute, category in group.given]
    return ", ".join(conditions + ["those with a value"] * group.with_value)


def percent(share: float) -> str:
    return f"{_hundredths(share, share)}%"


def plus_minus(margin: float) -> str:
    return f"±{_hundredths(margin, margin)} points"


def number(row: Mapping[str, Any], key: str = "estimate") -> str:
    """A row's estimate or truth, as suits its kind of `figure`. Without that key it is a share."""
    sign = {"share": "%", "share difference": " points"}.get(row.get("figure", "share"), "")
    return "undefined" if row[key] is None else _digits(row, row[key]) + sign


def interval(row: Mapping[str, Any]) -> str:
    if row["low"] is None and row["high"] is None:
        return "unbounded"
    low, high = (
        end if row[key] is None else _digits(row, row[key]) for key, end in (("low", "−∞"), ("high", "∞"))
    )
    return f"{low}–{high}" if low[0].isdigit() and high[0].isdigit() else f"{low} to {high}"


def with_interval(row: Mapping[str, Any]) -> str:
    return f"{number(row)} ({interval(row)})"


def intervals(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.{3 if p < 0.1 else 2}f}"


def stored(reports: int, waiting: int) -> str:
    return counted(reports, "report") + (f" ({waiting:,} waiting)" if waiting else "")


def _digits(row: Mapping[str, Any], value: float) -> str:
    figure, low, high = row.get("figure", "share"), row["low"], row["high"]
    if figure == "share":
        return _hundredths(value, high or 1)
    if figure == "share difference":
        value, decimals = 100 * value, 1
    elif figure == "ratio" or low is None or high is None or high <= low:
        decimals = 2
    else:  # as many as give the margin two digits
        decimals = min(max(1 - floor(log10((high - low) / 2)), 0), _MOST_DECIMALS)
    return f"{value:{'+' * figure.endswith('difference')}z,.{decimals}f}".replace("-", "−")


def _hundredths(share: float, size: float) -> str:
    """`size` decides the decimals, so that the numbers of one interval get the same."""
    return f"{100 * share:z.{2 if 0 < size < 0.01 else 1}f}".replace("-", "−")
