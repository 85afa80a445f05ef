"""The tables in a vendor's CSV file, found by their column names. One file may hold several."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

from veilband.sources import delimited
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import Layout, Table, order_of
from veilband.sources.exports.times import is_time

_MOST_MEGABYTES = 1000
_ROWS_AT_A_TIME = 50_000
_SEPARATOR = re.compile(r"[,;\t|]")
_NUMBER_CELL = re.compile(r'^"?\d|[,;\t|]"?\d')
_NOT_NAME = str.maketrans("", "", " _\"'\xa0")


def read_csv(file: File, layouts: Sequence[Layout], records: Records) -> bool:
    """Read each table under the first layout that it fits, if one has its header near the top."""
    if not layouts or not (headers := _possible_headers(file.head)):
        return False
    top = f"{file.base_name}\n{file.head[:4000]}"
    named = set[str]().union(*headers)
    likely = [
        each for each in layouts if _has_columns(each, named) and re.search(each.mark, top, re.I | re.M)
    ]
    if not any(_fits(layout, header) for layout in likely for header in headers):
        return False
    # Other tables may follow further down.
    layouts = [layout for layout in layouts if layout in likely or not layout.mark]
    file.check_size(_MOST_MEGABYTES)
    order = None
    for tables in _batches(file, layouts):
        order = order or order_of(tables, records.choices.date_order)
        for table in tables:
            table.order = order
            table.layout.read(table, records)
    return True


def _batches(file: File, layouts: Sequence[Layout]) -> Iterator[list[Table]]:
    """The file's tables. A long file is cut into batches, so that it is never all in memory."""
    tables: list[Table] = []
    last_header, positions = None, dict[str, int]()
    for count, (layout, header, row) in enumerate(_rows(file, layouts), 1):
        if header is not last_header or not tables:
            last_header, positions = header, _positions(file, layout, header)
            tables.append(Table(file, layout, {name: [] for name in positions}))
        fitted = delimited.fitted(row, header, file.name)
        tables[-1].numbers.append(row.line)
        for name, position in positions.items():
            tables[-1].columns[name].append(fitted[position].strip())
        if count % _ROWS_AT_A_TIME == 0:
            yield tables
            tables = []
    if tables:
        yield tables


def _rows(file: File, layouts: Sequence[Layout]) -> Iterator[tuple[Layout, delimited.Row, delimited.Row]]:
    """Each row of a known table, with its layout and its header."""
    names = [each for layout in layouts for name in layout.names for each in name.rstrip("?").split("|")]
    table, date_at, after_title = None, 0, False
    for row in delimited.read_rows(file.stream, file.name, names):
        date = row.cells[date_at].strip() if date_at < len(row.cells) else ""
        if not (table and ((date[:1].isdigit() and not after_title) or is_time(date))):
            filled = [cell for cell in row.cells if cell.strip()]
            if len(filled) < 2 or delimited.is_total(filled[0]):
                after_title |= len(filled) < 2
                continue
            keys = set(map(_key, row.cells))
            if layout := next((layout for layout in layouts if _fits(layout, keys)), None):
                table, after_title = (layout, row), False
                date_at = _positions(file, layout, row)[layout.times[0]]
                continue
            # Under no title it is no other table's header. It is a row, and its error will name it.
            table = None if after_title else table
        after_title = False
        if table:
            yield *table, row


def _positions(file: File, layout: Layout, header: delimited.Row) -> dict[str, int]:
    keys = [_key(cell) for cell in header.cells]
    positions = {}
    for name in layout.names:
        if name.startswith("#"):
            positions[name] = min(int(name[1:]), len(keys)) - 1
        elif found := delimited.find_columns(keys, file.name, (), _spellings(name)):
            positions[name] = next(iter(found.values()))
    return positions


def _fits(layout: Layout, keys: set[str]) -> bool:
    return _has_columns(layout, keys) and keys.isdisjoint(map(_key, layout.without))


def _has_columns(layout: Layout, keys: set[str]) -> bool:
    needed = (name for name in layout.names if not name.endswith("?") and not name.startswith("#"))
    return not any(keys.isdisjoint(_spellings(name)) for name in needed)


@lru_cache(maxsize=1)
def _possible_headers(head: str) -> list[set[str]]:
    """The first lines, and later ones without numbers. Each vendor in turn asks about the same file."""
    if head.lstrip().startswith(("[", "{", "<")) or "\0" in head[:100]:
        return []
    lines = [line for at, line in enumerate(head.splitlines()) if at < 10 or not _NUMBER_CELL.search(line)]
    return [set(map(_key, _SEPARATOR.split(line))) for line in lines]


@lru_cache
def _spellings(name: str) -> list[str]:
    return [_key(each) for each in name.rstrip("?").split("|")]


def _key(name: str) -> str:
    """A column's name without its case, its spaces, or the table's name that Samsung puts before some."""
    key = unicodedata.normalize("NFKC", name).casefold().translate(_NOT_NAME).strip()
    return key.rpartition(".")[2] if key.startswith("com.samsung.") else key
