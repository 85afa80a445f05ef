"""The tables in a vendor's CSV file, found by their column names. One file may hold several."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from veilband.sources import delimited
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import Layout, Table, order_of
from veilband.sources.exports.times import is_time

_MOST_MEGABYTES = 300
_SEPARATOR = re.compile(r"[,;\t|]")
_NOT_NAME = str.maketrans("", "", " _\"'\xa0")


def read_csv(file: File, layouts: Sequence[Layout], records: Records) -> bool:
    """Read each table under the first layout that it fits, if one has its header near the top."""
    if file.head.lstrip().startswith(("[", "{", "<")):
        return False
    top = f"{file.base_name}\n{file.head[:4000]}"
    layouts = [layout for layout in layouts if re.search(layout.mark, top, re.IGNORECASE | re.MULTILINE)]
    if not any(_fits(layout, header) for header in _headers(file.head) for layout in layouts):
        return False
    file.check_size(_MOST_MEGABYTES)
    tables = list(_tables(file, layouts))
    order = order_of(tables, records.choices.date_order) if tables else "day-first"
    for table in tables:
        table.order = order
        table.layout.read(table, records)
    return True


def _tables(file: File, layouts: Sequence[Layout]) -> Iterator[Table]:
    names = [name.rstrip("?") for layout in layouts for name in layout.names]
    table, after_title = None, False
    header, positions = delimited.Row(0, []), dict[str, int]()
    for row in delimited.read_rows(file.stream, file.name, names):
        filled = [cell for cell in row.cells if cell.strip()]
        if filled and delimited.is_total(filled[0]):
            continue
        if not (table and is_time("".join(row.cells[positions[table.layout.times[0]] :][:1]).strip())):
            keys = [_key(cell) for cell in row.cells]
            if len(filled) < 2:
                after_title = True
                continue
            if layout := next((layout for layout in layouts if _fits(layout, keys)), None):
                found = delimited.find_columns(keys, file.name, (), [_key(name) for name in layout.names])
                header, positions = (
                    row,
                    {name: found[_key(name)] for name in layout.names if _key(name) in found},
                )
                yield (table := Table(file, layout, {name: [] for name in positions}))
            elif after_title:
                table = None
        after_title = False
        # A row without a date, and under no title, is still this table's: its error will name it.
        if table and row is not header:
            fitted = delimited.fitted(row, header, file.name)
            table.numbers.append(row.line)
            for name, position in positions.items():
                table.columns[name].append(fitted[position].strip())


def _fits(layout: Layout, keys: Sequence[str]) -> bool:
    return all(name.endswith("?") or _key(name) in keys for name in layout.names)


@lru_cache(maxsize=1)
def _headers(head: str) -> list[list[str]]:
    """The lines that may be headers. Each vendor in turn asks about the same file."""
    lines = [line for line in head.splitlines() if not re.search(r"\d\d\d|\d[-/.]\d", line)]
    return [[_key(cell) for cell in _SEPARATOR.split(line)] for line in lines]


def _key(name: str) -> str:
    """A column's name without its case, its spaces, or the table's name that Samsung puts before some."""
    key = name.casefold().translate(_NOT_NAME).strip().rstrip("?")
    return key.rpartition(".")[2] if key.startswith("com.samsung.") else key
