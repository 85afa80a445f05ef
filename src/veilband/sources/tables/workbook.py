"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from veilband.errors import DataError
from veilband.sources.delimited import HEAD_ROWS, Row, count_names, find_header
from veilband.sources.tables.batch import Batch, choose_columns
from veilband.sources.tables.sheet import TAIL_ROWS, decimal_mark, refuse_footer
from veilband.text import listed, quoted

LARGEST_UNPACKED = 2**31

_Rows = list[tuple[int, list[Any]]]


def workbook_batches(file: IO[bytes], source: str, names: Sequence[str]) -> Iterator[Batch]:
    sheets = _read_sheets(file, source)
    name = _choose_sheet(sheets, source, names)
    source, rows = f"{source}, sheet {quoted(name)}", sheets[name]
    head = _as_text(rows[:HEAD_ROWS])
    header = find_header(head, source, names)
    positions = choose_columns(header.cells, source, names)
    first = head.index(header) + 1
    rows = rows[first:]
    refuse_footer(head[first:], _as_text(rows[-TAIL_ROWS:]), positions.values(), source)
    columns = {name: [_value(cells[at]) for _, cells in rows] for name, at in positions.items()}
    mark = decimal_mark((cell for column in columns.values() for cell in column[:HEAD_ROWS]), ".")
    yield Batch(source, columns, len(rows), len(rows), lambda row: f"line {rows[row][0]}", mark)


def _read_sheets(file: IO[bytes], source: str) -> dict[str, _Rows]:
    """The numbered rows of each visible sheet, without the empty ones."""
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                    raise DataError(f"{source} unpacks to over 2 GB. Save the table as CSV or Parquet.")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = {}
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                # By default an error such as #DIV/0! would arrive as an empty cell.
                grid = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True, empty_as_none=True
                )
                sheets[sheet.name] = [row for row in enumerate(grid, 1) if any(map(_text, row[1]))]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"{source} cannot be read as a workbook ({error}). Save the table as CSV.") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _choose_sheet(sheets: dict[str, _Rows], source: str, names: Sequence[str]) -> str:
    """The sheet that has the columns. With no names to go by, the longest."""
    if not sheets:
        raise DataError(f"{source} is empty. Give a table with a row of column names.")
    if not names:
        return max(sheets, key=lambda name: len(sheets[name]))
    found = {
        name: max(count_names(row.cells, names) for row in _as_text(rows[:HEAD_ROWS]))
        for name, rows in sheets.items()
    }
    complete = [name for name, count in found.items() if count == count_names(names, names)]
    if len(complete) > 1:
        raise DataError(
            f"{source} has the study's columns in the sheets {listed(complete)}. Hide all but one."
        )
    return max(found, key=found.__getitem__)


def _as_text(rows: _Rows) -> list[Row]:
    return [Row(line, [_text(cell) for cell in cells]) for line, cells in rows]


def _text(cell: object) -> str:
    # A column named 2027 arrives as a float.
    text = "" if cell is None else str(_value(cell)).strip()
    return text.removesuffix(".0") if isinstance(cell, float) else text


def _value(cell: object) -> object:
    return cell.value if isinstance(cell, CellError) else cell
