"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import python_calamine as calamine

from veilband.errors import DataError
from veilband.sources.delimited import HEAD_ROWS, Row, count_names
from veilband.sources.tables.batch import Batch, Wanted
from veilband.sources.tables.formulas import unsolved_formulas
from veilband.sources.tables.sheet import as_text, cell_text, sheet_batches
from veilband.text import listed, quoted

LARGEST_UNPACKED = 2**30

_DAMAGE = (
    *(calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, RuntimeError, KeyError, ValueError),
)
_UNSOLVED = "a formula without a result: open and save the workbook"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def workbook_batches(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Batch]:
    try:
        name, rows = _read_sheet(file, source, wanted.names)
    except calamine.PasswordError:
        raise DataError(f"{source} is a workbook with a password. Save the table without one.") from None
    except BaseException as error:
        # A panic in the reader's Rust code arrives as a class that cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise DataError(f"{source} cannot be read as a workbook ({error}). Save the table as CSV.") from None
    yield from sheet_batches(iter(rows), f"{source}, sheet {quoted(name)}", wanted, ".", lambda: (0, None))


def _read_sheet(file: IO[bytes], source: str, names: Sequence[str]) -> tuple[str, list[Row]]:
    """The name and the rows of the visible sheet that holds the table."""
    archive = _checked_archive(file, source) if zipfile.is_zipfile(file) else None
    file.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(file)
    sheets = {
        sheet.name: rows
        for sheet in book.sheets_metadata
        if (sheet.visible, sheet.typ) == (calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet)
        and (rows := _rows(book, sheet.name, unsolved_formulas(archive, sheet.name) if archive else ()))
    }
    if not sheets:
        raise DataError(f"{source} is empty. Give a table with a row of column names.")
    name = _choose_sheet(sheets, source, names)
    return name, sheets[name]


def _checked_archive(file: IO[bytes], source: str) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    locked = any(member.flag_bits & 1 for member in archive.infolist())
    if locked or _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
        kind = "a zip with a password" if locked else "a zip archive or a document"
        raise DataError(f"{source} is {kind}, not a workbook. Unpack or save the table, and give that file.")
    if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
        raise DataError(f"{source} unpacks to over 1 GB. Save the table as CSV or Parquet.")
    return archive


def _rows(book: calamine.CalamineWorkbook, name: str, unsolved: Iterable[tuple[int, int]]) -> list[Row]:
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
    for line, column in unsolved:
        if 0 <= column - left < width:
            grid.setdefault(line, [None] * width)[column - left] = _UNSOLVED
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
