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
from veilband.sources.delimited import HEAD_ROWS, Row, count_names
from veilband.sources.tables.batch import Batch, Wanted
from veilband.sources.tables.sheet import as_text, cell_text, sheet_batches
from veilband.text import listed, quoted

LARGEST_UNPACKED = 2**30

_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
_UNSOLVED_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^<>]*t="str")[^<>]*><f[^<]*(</f>)?(<v ?/>|<v></v>)?</c>'
)


def workbook_batches(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Batch]:
    try:
        name, rows = _read_sheet(file, source, wanted.names)
    except BaseException as error:
        # A panic in the reader's Rust code arrives as a class that cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"{source} cannot be read as a workbook ({error}). Save the table as CSV.") from None
    yield from sheet_batches(iter(rows), f"{source}, sheet {quoted(name)}", wanted, ".", lambda: (0, None))


def _read_sheet(file: IO[bytes], source: str, names: Sequence[str]) -> tuple[str, list[Row]]:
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


def _rows(book: calamine.CalamineWorkbook, name: str, markup: bytes) -> list[Row]:
    """A sheet's rows, in which a cell is None only if it looks empty in a spreadsheet."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    top, left = sheet.start or (0, 0)
    grid: dict[int, list[Any]] = {
        line: [cell.value if isinstance(cell, calamine.CellError) else cell for cell in cells]
        for line, cells in enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), top + 1)
    }
    width = sheet.width
    # Libraries write formulas without their results, which the reader takes for empty cells.
    for formula in _UNSOLVED_FORMULA.finditer(markup if b"<f" in markup else b""):
        at = reduce(lambda sum_, letter: 26 * sum_ + letter - ord("@"), formula[1], 0) - 1 - left
        if 0 <= at < width and (cells := grid.setdefault(int(formula[2]), [None] * width))[at] is None:
            cells[at] = "a formula without a result: open and save the workbook"
    rows = {line: grid[line] for line in sorted(grid) if any(map(cell_text, grid[line]))}
    for (first, column), (last, _) in merged:
        if first + 1 in rows and 0 <= column - left < width:
            for line in rows.keys() & range(first + 2, min(last, top + sheet.height) + 2):
                rows[line][column - left] = rows[first + 1][column - left]
    return [Row(line, cells) for line, cells in rows.items()]


def _choose_sheet(sheets: Mapping[str, list[Row]], source: str, names: Sequence[str]) -> str:
    """The sheet that has the columns. With no names to go by, the longest."""
    if not names:
        return max(sheets, key=lambda name: len(sheets[name]))
    found = {
        name: max(count_names(as_text(row).cells, names) for row in rows[:HEAD_ROWS])
        for name, rows in sheets.items()
    }
    complete = [name for name, count in found.items() if count == count_names(names, names)]
    if len(complete) > 1:
        raise DataError(
            f"{source} has the study's columns in the sheets {listed(complete)}. Hide all but one."
        )
    return max(found, key=found.__getitem__)
