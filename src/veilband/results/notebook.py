"""A view as a notebook shows it: plain HTML, which needs no script and no extra."""

from collections.abc import Iterable
from html import escape

from veilband.results.views import View

_MOST_ROWS = 100


def as_html(view: View) -> str:
    tables = [(card.title, card.tables[0]) for card in view.cards if card.tables]
    lines, left, remarks = [], _MOST_ROWS, view.remarks
    for title, table in tables:
        for heading, rows in table.sections(left):
            name = " · ".join(filter(None, (title, heading)))
            lines.append(_row("th", [name, *(column.heading for column in table.columns[1:])]))
            lines += [_row("td", table.cells(row)) for row in rows]
        left -= len(table.rows)
    if left < 0:
        remarks.append(
            f"These are the first {_MOST_ROWS} of {_MOST_ROWS - left:,} rows. to_pandas() has them all."
        )
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(view.summary)}</p>'
        f"<table>{''.join(lines)}</table>{''.join(f'<p>{escape(text)}</p>' for text in remarks)}</div>"
    )


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
