"""Rows of a result as the cells that people read, in the terminal, a notebook or a page."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from veilband.results.rows import ResultRows, Row
from veilband.results.wording import interval, intervals, percent


class Column(NamedTuple):
    heading: str
    word: Callable[[Row], str]
    numeric: bool = True


class Table(NamedTuple):
    title: str
    rows: Sequence[Row]
    columns: Sequence[Column]
    open: bool = False
    """Whether a page shows it without being asked."""


def name_column(key: str) -> Column:
    return Column(key, lambda row: row[key], numeric=False)


def count_column(key: str) -> Column:
    return Column(key, lambda row: f"{row[key]:,}")


def share_table(result: ResultRows, title: str, rows: Sequence[Row], *names: str) -> Table:
    columns = [
        *map(name_column, names),
        Column("estimate", lambda row: percent(row["estimate"], row["high"])),
        Column(intervals(result.answer.confidence), lambda row: interval(row["low"], row["high"])),
    ]
    if any("truth" in row for row in rows):
        columns.append(Column("truth", lambda row: percent(row["truth"], row["high"])))
    if result.query and len(result.answer.periods) > 1:
        columns = [name_column("period"), *columns, count_column("reports")]
    return Table(title, rows, columns)


def coverage(rows: Sequence[Row]) -> str:
    """A sentence on how often the intervals hold the truth, where it is known."""
    held = [row["low"] <= row["truth"] <= row["high"] for row in rows if "truth" in row]
    return f"The intervals hold the truth in {sum(held):,} of {len(held):,} categories." if held else ""
