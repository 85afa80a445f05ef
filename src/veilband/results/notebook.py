"""A view as a notebook shows it: plain HTML, which needs no script and no extra."""

from html import escape

from veilband.results.views import View

_MOST_ROWS = 100


def as_html(view: View) -> str:
    rows = [(card, row) for card in view.cards for row in card.tables[0].rows]
    columns = view.cards[0].tables[0].columns if rows else []
    lines = [_cells("th", ["attribute", *(column.heading for column in columns)])]
    lines += [
        _cells("td", [card.title, *(each.word(row) for each in columns)]) for card, row in rows[:_MOST_ROWS]
    ]
    notes = [finding.text for finding in view.findings]
    if len(rows) > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS} of {len(rows):,} rows. to_pandas() has them all.")
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(view.summary)}</p>'
        f"<table>{''.join(lines)}</table>{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
    )


def _cells(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
