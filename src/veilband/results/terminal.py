"""A view as plain text, with bars."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from veilband.results.cards import Card
from veilband.results.rows import Row
from veilband.results.views import View
from veilband.text import printable

_BAR_WIDTH = 24
_WIDEST_ALIGNED_NAME = 40
_KEY = "Bars: █ up to the interval, ▒ up to the estimate, ░ the rest of the interval."


def as_text(view: View) -> str:
    """The summary, the tables and then the findings."""
    tables = ["\n".join(_lines(view.cards)), "\n".join([_KEY, *view.notes])] if view.cards else []
    return printable("\n\n".join([view.summary, *tables, *(finding.text for finding in view.findings)]))


def _lines(cards: Sequence[Card]) -> Iterator[str]:
    """Each card's first table, under one line of headings."""
    columns = cards[0].tables[0].columns
    widths = Counter({column: len(column.heading) for column in columns})
    for column in columns:
        cells = (cell_len(column.word(row)) for card in cards for row in card.tables[0].rows)
        widths[column] = min(max(widths[column], *cells), _WIDEST_ALIGNED_NAME)

    def line(cells: Sequence[str], bar: str = "") -> str:
        text = ""
        for column, cell in zip(columns, cells, strict=True):
            gap = widths[column] - cell_len(cell)
            # A name is never cut: after one that is too long to align, the row goes on in the next line.
            rest = " " * gap if gap >= 0 else "\n" + " " * (cell_len(text) + 2 + widths[column])
            text += f"  {rest}{cell}" if column.numeric else f"  {cell}{rest}"
        return f"{text}  {bar}".rstrip()

    yield line([column.heading * column.numeric for column in columns])
    for card in cards:
        yield card.title
        rows = card.tables[0].rows
        longest = max(row["high"] for row in rows)
        yield from (line([column.word(row) for column in columns], _bar(row, longest)) for row in rows)


def _bar(row: Row, longest: float) -> str:
    low, estimate, high = (
        round(_BAR_WIDTH * float(row[key]) / longest) for key in ("low", "estimate", "high")
    )
    return "█" * low + "▒" * (estimate - low) + "░" * (high - estimate)
