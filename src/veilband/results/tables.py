"""Tables: rows of plain values, with the cells that people read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from veilband.results.rows import Row
from veilband.results.wording import interval, intervals, number


class Column(NamedTuple):
    heading: str
    word: Callable[[Row], str]


class Section(NamedTuple):
    heading: str
    """What its rows share, such as a period or a group. As a column it would crowd a phone."""
    rows: Sequence[Row]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    """The first names the row, and the others hold numbers."""
    parts: Sequence[Section]
    open: bool = False
    """Whether a page shows it without being asked."""
    captioned: bool = False
    """Whether it stands alone, to be copied into a paper."""

    @cached_property
    def rows(self) -> list[Row]:
        return [row for section in self.parts for row in section.rows]

    def cells(self, row: Row) -> list[str]:
        return [column.word(row) for column in self.columns]

    def sections(self, most_rows: int | None = None) -> Iterator[Section]:
        """The sections that have rows, cut off after so many rows in all."""
        left = len(self.rows) if most_rows is None else most_rows
        for heading, rows in self.parts:
            if rows and left > 0:
                yield Section(heading, rows[:left])
            left -= len(rows)


def name_column(key: str) -> Column:
    return Column(key, lambda row: row[key])


def count_column(key: str) -> Column:
    return Column(key, lambda row: "" if row[key] is None else f"{row[key]:,}")


def estimate_columns(confidence: float) -> list[Column]:
    return [Column("estimate", number), Column(intervals(confidence), interval)]


def plain_table(columns: Sequence[Column], rows: Sequence[Row], open: bool = False) -> Table:
    return Table("Numbers", columns, [Section("", rows)], open)


def share_table(title: str, sections: Sequence[Section], confidence: float) -> Table:
    columns = [name_column("category"), *estimate_columns(confidence)]
    if any("truth" in row for section in sections for row in section.rows):
        columns.append(Column("truth", lambda row: number(row, "truth") if "truth" in row else ""))
    return Table(title, columns, sections)
