"""A view as plain text, with bars."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len

from veilband.results.cards import Card
from veilband.results.rows import Row
from veilband.results.views import View
from veilband.text import printable

_BAR_WIDTH = 24
_WIDEST_ALIGNED_NAME = 40
_KEY = "Bars: █ up to the interval, ▒ up to the estimate, ░ the rest of the interval."


def as_text(view: View) -> str:
    """The summary, each card's first table, and then the remarks."""
    cards = [card for card in view.cards if card.tables]
    tables = ["\n".join(_lines(headings, list(alike))) for headings, alike in groupby(cards, _headings)]
    key = [_KEY] * any(_has_bar(row) for card in cards for row in card.tables[0].rows)
    return printable("\n\n".join([view.summary, *tables, *key, *view.remarks]))


def _headings(card: Card) -> list[str]:
    return ["", *(column.heading for column in card.tables[0].columns[1:])]


def _lines(headings: Sequence[str], cards: Sequence[Card]) -> Iterator[str]:
    """Tables with the same columns, aligned under one line of headings."""
    cells = [headings, *(card.tables[0].cells(row) for card in cards for row in card.tables[0].rows)]
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
    name_width = min(name_width, _WIDEST_ALIGNED_NAME)

    def line(name: str, *numbers: str, bar: str = "") -> str:
        # A name is never cut: one that is too long to align gets a line of its own.
        gap = name_width - cell_len(name)
        padded = name + " " * gap if gap >= 0 else f"{name}\n  {' ' * name_width}"
        return "  ".join(["", padded, *map(str.rjust, numbers, widths), bar]).rstrip()

    yield line(*headings)
    for card in cards:
        table = card.tables[0]
        longest = max((row["high"] for row in table.rows if _has_bar(row)), default=1)
        for heading, rows in table.sections():
            yield " · ".join(filter(None, (card.title, heading)))
            yield from (
                line(*table.cells(row), bar=_bar(row, longest) if _has_bar(row) else "") for row in rows
            )


def _has_bar(row: Row) -> bool:
    return "figure" not in row


def _bar(row: Row, longest: float) -> str:
    low, estimate, high = (
        round(_BAR_WIDTH * float(row[key]) / longest) for key in ("low", "estimate", "high")
    )
    return "█" * low + "▒" * (estimate - low) + "░" * (high - estimate)
