"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import IO, Any

import python_calamine as calamine

from veilband.errors import DataError
from veilband.sources.delimited import HEAD_ROWS, Row, count_names, find_header
from veilband.sources.tables.batch import Batch, choose_columns
from veilband.sources.tables.sheet import TAIL_ROWS, decimal_mark, refuse_footer
from veilband.text import listed, quoted

LARGEST_UNPACKED = 2**30

_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
_UNSOLVED_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^<>]*t="str")[^<>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>'
)

_Rows = Mapping[int, list[Any]]
"""The rows of a sheet that are not empty, by their numbers."""


def workbook_batches(file: IO[bytes], source: str, names: Sequence[str]) -> Iterator[Batch]:
    try:
        name, rows = _read_sheet(file, source, names)
    except BaseException as error:
        # A panic in the reader's Rust code arrives as a class that cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"{source} cannot be read as a workbook ({error}). Save the table as CSV.") from None
    source = f"{source}, sheet {quoted(name)}"
    head = _head(rows)
    header = find_header(head, source, names)
    positions = choose_columns(header.cells, source, names)
    lines = [line for line in rows if line > header.line]
    tail = _as_text(rows, lines[-TAIL_ROWS:])
    refuse_footer(head[head.index(header) + 1 :], tail, positions.values(), source)
    columns = {name: [_value(rows[line][at]) for line in lines] for name, at in positions.items()}
    mark = decimal_mark((cell for column in columns.values() for cell in column[:HEAD_ROWS]), ".")
    yield Batch(source, columns, len(lines), len(lines), lambda row: f"line {lines[row]}", mark)


def _read_sheet(file: IO[bytes], source: str, names: Sequence[str]) -> tuple[str, _Rows]:
    """The name and the rows of the visible sheet that holds the table."""
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    if archive and sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
        raise DataError(f"{source} unpacks to over 1 GB. Save the table as CSV or Parquet.")
    file.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(file)
    sheets = {}
    for number, sheet in enumerate(book.sheets_metadata, 1):
        if (
            sheet.visible == calamine.SheetVisibleEnum.Visible
            and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        ):
            markup = b""
            with suppress(KeyError):
                markup = archive.read(f"xl/worksheets/sheet{number}.xml") if archive else b""
            if rows := _rows(book, sheet.name, markup):
                sheets[sheet.name] = rows
    if not sheets:
        raise DataError(f"{source} is empty. Give a table with a row of column names.")
    name = _choose_sheet(sheets, source, names)
    return name, sheets[name]


def _rows(book: calamine.CalamineWorkbook, name: str, markup: bytes) -> _Rows:
    """A sheet's rows, in which a cell is None only if it looks empty in a spreadsheet."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    top, left = sheet.start or (0, 0)
    grid: dict[int, list[Any]] = dict(
        enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), top + 1)
    )
    width = sheet.width
    # Libraries write formulas without their results, which the reader takes for empty cells.
    for formula in _UNSOLVED_FORMULA.finditer(markup if b"<f" in markup else b""):
        at = reduce(lambda sum_, letter: 26 * sum_ + letter - ord("@"), formula[1], 0) - 1 - left
        if 0 <= at < width and (cells := grid.setdefault(int(formula[2]), [None] * width))[at] is None:
            cells[at] = "a formula without a result: open and save the workbook"
    rows = {line: grid[line] for line in sorted(grid) if any(map(_text, grid[line]))}
    for (first, column), (last, _) in merged:
        if first + 1 in rows and 0 <= column - left < width:
            for line in rows.keys() & range(first + 2, min(last, top + sheet.height) + 2):
                rows[line][column - left] = rows[first + 1][column - left]
    return rows


def _choose_sheet(sheets: Mapping[str, _Rows], source: str, names: Sequence[str]) -> str:
    """The sheet that has the columns. With no names to go by, the longest."""
    if not names:
        return max(sheets, key=lambda name: len(sheets[name]))
    found = {name: max(count_names(row.cells, names) for row in _head(rows)) for name, rows in sheets.items()}
    complete = [name for name, count in found.items() if count == count_names(names, names)]
    if len(complete) > 1:
        raise DataError(
            f"{source} has the study's columns in the sheets {listed(complete)}. Hide all but one."
        )
    return max(found, key=found.__getitem__)


def _head(rows: _Rows) -> list[Row]:
    return _as_text(rows, list(rows)[:HEAD_ROWS])


def _as_text(rows: _Rows, lines: Sequence[int]) -> list[Row]:
    return [Row(line, [_text(cell) for cell in rows[line]]) for line in lines]


def _text(cell: object) -> str:
    # A column named 2027 arrives as a float.
    text = "" if cell is None else str(_value(cell)).strip()
    return text.removesuffix(".0") if isinstance(cell, float) else text


def _value(cell: object) -> object:
    return cell.value if isinstance(cell, calamine.CellError) else cell
