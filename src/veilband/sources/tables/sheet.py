"""What CSV files and workbooks share: people edit them, and so add totals and spell numbers their way."""

from collections.abc import Collection, Iterable, Sequence

from veilband.errors import DataError
from veilband.sources.delimited import Row
from veilband.sources.numbers import decimal_marks
from veilband.study.attribute import match_key
from veilband.text import quoted

TAIL_ROWS = 5

_SUMMARIES = frozenset(
    {"total", "totals", "totale", "totaal", "subtotal", "grand total", "sum", "summe", "summa", "gesamt"}
    | {"average", "mean", "median", "mittelwert", "moyenne", "promedio", "合计", "合計", "итого"}
)


def refuse_footer(head: Sequence[Row], tail: Sequence[Row], used: Collection[int], source: str) -> None:
    """Refuse totals or a note below the data, which would otherwise count as a wearer."""
    for row in tail:
        filled = [at for at, cell in enumerate(row.cells) if cell.strip()]
        if not filled or filled[0] in used:
            continue
        label = row.cells[filled[0]].strip()
        above = [other.cells[filled[0] :][:1] for other in head if other.line < row.line]
        labels = [cells[0].strip() for cells in above if cells]
        total = match_key(label).rstrip(": ") in _SUMMARIES and label not in labels
        note = len(filled) == 1 and " " in label and not any(" " in other for other in labels)
        if labels and (total or note):
            raise DataError(
                f"{source}, line {row.line}: {quoted(label)} looks like a total or a note, not a wearer. "
                "Remove the rows below the data."
            )


def decimal_mark(cells: Iterable[object], usual: str | None) -> str | None:
    """The one mark that these cells give away, or the usual one if they show none."""
    marks = decimal_marks(cell for cell in cells if isinstance(cell, str))
    return None if len(marks) > 1 else next(iter(marks), usual)
