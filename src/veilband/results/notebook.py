"""A result as a notebook shows it: plain HTML, which needs no script and no extra."""

from html import escape

from veilband.results.result import Result
from veilband.results.tables import share_table

_MOST_ROWS = 100


def as_html(result: Result) -> str:
    table = share_table(result, "", result.shown_rows(), "attribute", "category")
    lines = [_cells("th", [*table.names, *table.numbers])]
    lines += [
        _cells("td", [*(row[name] for name in table.names), *(word(row) for word in table.numbers.values())])
        for row in table.rows[:_MOST_ROWS]
    ]
    notes = [finding.text for finding in result.findings()]
    if len(table.rows) > _MOST_ROWS:
        notes.append(
            f"These are the first {_MOST_ROWS} of {len(table.rows):,} rows. to_pandas() has them all."
        )
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(result.study.name)}</strong>: {escape(result.summary)}</p>"
        f"<table>{''.join(lines)}</table>{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
    )


def _cells(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
