"""CSV and its kin, as people save them: any common separator, a title above the header, empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, NamedTuple

import webencodings

from veilband.errors import DataError
from veilband.sources.kinds import HEAD_BYTES, file_kind
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion

HEAD_ROWS = 200
LONGEST_LINE = 2**22

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_TOTALS = frozenset(
    {"total", "totals", "totale", "totaal", "subtotal", "grand total", "sum", "summe", "summa", "gesamt"}
    | {"average", "mean", "median", "mittelwert", "moyenne", "promedio", "合计", "合計", "итого"}
)


class Row(NamedTuple):
    """A row that is not empty, and the line on which it starts. Its cells keep their trailing spaces."""

    line: int
    cells: Sequence[str]


def read_rows(file: IO[bytes], source: str, names: Sequence[str] = ()) -> Iterator[Row]:
    """Every row that is not empty, titles and headers too. Expected column `names` settle the separator."""
    with open_text(file, source) as text:
        yield from separate(text, source, names)[1]


def separate(text: IO[str], source: str, names: Sequence[str]) -> tuple[str, Iterator[Row]]:
    """The separator of a text, and its rows."""
    lines = _lines(text, source)
    head = list(islice(lines, HEAD_ROWS))
    separator = find_separator(head, names)
    return separator, split_rows(chain(head, lines), separator, source)


@contextmanager
def open_text(file: IO[bytes], source: str) -> Iterator[IO[str]]:
    """A file as text: UTF-8, or what its byte order mark says. The file is closed afterwards."""
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    head = buffered.peek(HEAD_BYTES)
    encoding = webencodings.decode(head[:3], "utf-8")[1]
    try:
        with io.TextIOWrapper(buffered, "utf-8-sig" if encoding.name == "utf-8" else "utf-16") as text:
            if kind := file_kind(head):
                raise DataError(f'{source} is {kind}, not a CSV file. Save its table as "CSV UTF-8".')
            yield text
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].rpartition(b"\n")[2][-30:].decode("ascii", "ignore")
            near = f" after {quoted(before)}" if before.isprintable() and before.strip() else ""
        raise DataError(f'{source} is not UTF-8 or UTF-16 text{near}. Save it as "CSV UTF-8".') from None


def _lines(text: IO[str], source: str) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise DataError(f"{source} has a line of over {LONGEST_LINE:,} characters. Give a CSV file.")
        yield "\n" if line.isspace() else line


def find_separator(head: Sequence[str], names: Sequence[str]) -> str:
    """The separator that shows the most expected names, and then the most rows of one width."""
    if head and (declared := _DECLARED_SEPARATOR.fullmatch(head[0])) and declared[1] not in '" ':
        return declared[1]

    def fit(separator: str) -> tuple[int, int, int]:
        rows: list[Row] = []
        with suppress(DataError):  # The head may end inside a quoted cell.
            rows.extend(split_rows(head, separator, ""))
        if not rows:
            return -1, 0, 0
        header = find_header(rows, "", names)
        width = len(header.cells)
        if (width == 1) != (separator == _NO_SEPARATOR):
            return -1, 0, 0
        alike = sum(len(row.cells) == width for row in rows) if width > 1 else 0
        return count_names(header.cells, names), alike, width

    # In a file of one column nothing separates, and so 61,5 is one cell.
    return max(_SEPARATORS + _NO_SEPARATOR, key=fit)


def split_rows(lines: Iterable[str], separator: str, source: str) -> Iterator[Row]:
    """Lines as rows. A lone "" is not an empty row: it is how a file of one column holds an empty cell."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            filled = "".join(cells).strip() or (cells and separator == _NO_SEPARATOR)
            if filled and not (line == 1 and _DECLARED_SEPARATOR.fullmatch(separator.join(cells))):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{source}, line {line}: this is not valid CSV ({error}). Check that its quotes are closed."
        ) from None


def is_total(label: str) -> bool:
    """Whether a row's first filled cell calls it a total or an average. Readers leave such a row out."""
    return match_key(label).rstrip(": ") in _TOTALS


def count_names(cells: Sequence[str], names: Sequence[str]) -> int:
    return len(set(map(match_key, cells)) & set(map(match_key, names)))


def find_header(head: Sequence[Row], source: str, names: Sequence[str]) -> Row:
    """The first row with the most expected names. Without any, the first row as wide as most."""
    if not head:
        raise DataError(f"{source} is empty. Give a table with a row of column names.")
    # A title may be a column's name too, but it stands alone.
    header = max(head, key=lambda row: (count_names(row.cells, names), any(row.cells[1:])))
    if count_names(header.cells, names):
        return header
    width = Counter(len(row.cells) for row in head).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row.cells) * (len(row.cells) == width) for row in head]
    # Spreadsheets pad titles to the table's width, and pandas leaves its index without a name.
    least = min(max(filled), max(max(filled) - 1, 2))
    return next(row for row, count in zip(head, filled, strict=True) if count >= least)


def find_columns(
    header: Sequence[str], source: str, needed: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, int]:
    """Where each name stands in a header. An optional name that is absent is left out."""
    keys = [match_key(cell) for cell in header]
    positions = {}
    for name in (*needed, *optional):
        found = [position for position, key in enumerate(keys) if key == match_key(name)]
        if len(found) > 1:
            raise DataError(f"{source} has {len(found)} columns named {quoted(name)}. Keep one of them.")
        if found:
            positions[name] = found[0]
        elif name in needed:
            known = [cell.strip() for cell in header if cell.strip()]
            advice = suggestion(name, known) if known else "Add it."
            raise DataError(f"{source} has no column {quoted(name)}. {advice}")
    return positions


def fitted(row: Row, header: Row, source: str) -> Sequence[str]:
    """A row's cells, at least as many as the header's. Only empty cells at the end may differ."""
    if len(row.cells) == len(header.cells):
        return row.cells
    width = max((at for at, cell in enumerate(header.cells, 1) if cell.strip()), default=0)
    if len(row.cells) < width or "".join(row.cells[width:]).strip():
        raise DataError(
            f"{source}, line {row.line}: the header has {width} cells but this row has {len(row.cells)}, "
            f"starting with {quoted(row.cells[0])}. Complete or remove the row, and put quotes around "
            "any cell that holds the separator."
        )
    return [*row.cells, *[""] * (len(header.cells) - len(row.cells))]
