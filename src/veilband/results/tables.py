"""Rows of a result as the cells that people read, in the terminal, a notebook or a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from veilband.results.result import Result, Row
from veilband.results.wording import interval, intervals, percent


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    names: Sequence[str]
    """The keys whose values say what a row is about."""
    numbers: dict[str, Callable[[Row], str]]
    """The other columns: each one's heading, and how it words a row."""
    open: bool = False
    """Whether a page shows it without being asked."""


def share_table(result: Result, title: str, rows: Sequence[Row], *names: str) -> Table:
    numbers: dict[str, Callable[[Row], str]] = {
        "estimate": lambda row: percent(row["estimate"], row["high"]),
        intervals(result.answer.confidence): lambda row: interval(row["low"], row["high"]),
    }
    if any("truth" in row for row in rows):
        numbers["truth"] = lambda row: percent(row["truth"], row["high"]) if "truth" in row else ""
    several = len(result.answer.periods) > 1
    return Table(title, rows, ("period", *names) if several else names, numbers)


def coverage(rows: Sequence[Row]) -> str:
    """A sentence on how often the intervals hold the truth, where it is known."""
    held = [row["low"] <= row["truth"] <= row["high"] for row in rows if "truth" in row]
    return f"The intervals hold the truth in {sum(held):,} of {len(held):,} categories." if held else ""
