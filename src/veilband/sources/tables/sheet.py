"""What CSV files and workbooks share: people edit them, and so add titles, totals and notes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter

from veilband.errors import DataError
from veilband.sources.delimited import HEAD_ROWS, Row, find_columns, find_header, fitted, is_total
from veilband.sources.tables.batch import Batch, Wanted
from veilband.study.attribute import NO_VALUE, match_key
from veilband.study.spelling import decimal_marks
from veilband.text import quoted

BATCH_CELLS = 2**19
CHUNK_ROWS = 256
"""Rows become columns this many at a time, before the garbage collector has to look at them."""

_FOOTER_ROWS = 5
# Below its header Qualtrics writes the questions, and in a CSV file then their import IDs.
_QUALTRICS_QUESTIONS = {("startdate", "start date"), ("responseid", "response id")}
_QUALTRICS_IDS = '{"ImportId":'


def sheet_batches(
    rows: Iterator[Row],
    source: str,
    wanted: Wanted,
    usual_mark: str | None,
    progress: Callable[[], tuple[int, int | None]],
) -> Iterator[Batch]:
    """The wearers among a sheet's rows. A workbook's cells may be numbers, dates or None."""
    pending = list(islice(rows, HEAD_ROWS))
    head = list(map(as_text, pending))
    header = find_header(head, source, wanted.names)
    start = head.index(header) + 1
    start += _extra_headers(header, head[start : start + 2])
    head, pending = head[start:], pending[start:]
    positions = wanted.positions(header.cells, source)
    used = find_columns(header.cells, source, wanted.names).values()
    cells = (cell for row in pending for at, cell in enumerate(row.cells) if at in positions.values())
    marks = decimal_marks(cell for cell in cells if isinstance(cell, str))
    mark = None if len(marks) > 1 else next(iter(marks), usual_mark)

    chunks = _wearers(pending, rows, lambda row: _is_wearer(as_text(row), head, used, source))
    width, chunk_count = len(header.cells), max(BATCH_CELLS // (CHUNK_ROWS * max(len(positions), 1)), 1)
    for first in chunks:
        columns: dict[str, list[object]] = {name: [] for name in positions}
        lines = []
        for chunk in chain([first], islice(chunks, chunk_count - 1)):
            grid = [row.cells if len(row.cells) == width else fitted(row, header, source) for row in chunk]
            lines += [row.line for row in chunk]
            for name, at in positions.items():
                columns[name] += map(itemgetter(at), grid)
        yield Batch(source, columns, *progress(), lines, mark)


def _wearers(pending: list[Row], rows: Iterator[Row], keeps: Callable[[Row], bool]) -> Iterator[list[Row]]:
    """The rows, a few at a time. `keeps` decides on the last ones."""
    while more := list(islice(rows, CHUNK_ROWS)):
        pending += more
        yield pending[:-_FOOTER_ROWS]
        del pending[:-_FOOTER_ROWS]
    yield [*pending[:-_FOOTER_ROWS], *filter(keeps, pending[-_FOOTER_ROWS:])]


def as_text(row: Row) -> Row:
    return Row(row.line, list(map(cell_text, row.cells)))


def cell_text(cell: object) -> str:
    # A workbook holds 2027 as a float.
    text = "" if cell is None else str(cell).strip()
    return text.removesuffix(".0") if isinstance(cell, float) else text


def _extra_headers(header: Row, below: Sequence[Row]) -> int:
    """How many of the rows below the header still belong to it."""
    for count, row in enumerate(below, 1):
        if any(cell.startswith(_QUALTRICS_IDS) for cell in row.cells):
            return count
    pairs = zip(map(match_key, header.cells), map(match_key, below[0].cells if below else ()), strict=False)
    return int(not _QUALTRICS_QUESTIONS.isdisjoint(pairs))


def _is_wearer(row: Row, head: Sequence[Row], used: Collection[int], source: str) -> bool:
    """Whether one of the last rows is a wearer and not a total. One that could be either is refused."""
    at = next((at for at, cell in enumerate(row.cells) if cell), None)
    if at is None or at in used:
        return True
    label, rest = row.cells[at], [cell for cell in row.cells[at + 1 :] if cell]
    above = [other.cells[at] for other in head if other.line < row.line and at < len(other.cells)]
    if not above or label in above:
        return True
    has_words = any(any(map(str.isalpha, cell)) and match_key(cell) not in NO_VALUE for cell in rest)
    is_note = len(head[0].cells) > 1 and not rest and " " in label and " " not in "".join(above)
    if has_words if is_total(label) else is_note:
        raise DataError(
            f"{source}, line {row.line}: {quoted(label)} looks like a total or a note, not a wearer. "
            "Remove the rows below the data."
        )
    return not is_total(label)
