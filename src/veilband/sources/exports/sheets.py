"""The tables in a vendor's CSV file, found by their column names. One file may hold several."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress

from veilband.errors import DataError
from veilband.sources import delimited
from veilband.sources.exports import cells
from veilband.sources.exports.files import File
from veilband.sources.exports.times import DateOrder, is_time, settle_order

_MOST_MEGABYTES = 300
_SEPARATOR = re.compile(r"[,;\t|]")
_NOT_NAME = str.maketrans("", "", " _\"'\xa0")
_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|average:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """A kind of table. It has all of the columns `times` and `needed`."""

    times: tuple[str, ...]
    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()

    def fits(self, header: Sequence[str]) -> bool:
        return {_key(name) for name in self.times + self.needed} <= set(map(_key, header))


@dataclass
class Table:
    """The rows below one header, by the layout's column names. An absent optional column is empty."""

    source: str
    layout: Layout
    header: delimited.Row
    positions: dict[str, int]
    order: DateOrder = "day-first"
    lines: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)

    def texts(self, name: str) -> list[str]:
        return self.columns.get(name) or [""] * len(self.lines)

    def amounts(self, name: str, most: float) -> list[float]:
        return cells.amounts(self.texts(name), most, self.place(name))

    def times(self, name: str) -> list[dt.datetime | None]:
        return cells.times(self.texts(name), self.order, self.place(name))

    def by_date(self, name: str, most: float) -> list[tuple[dt.date, float]]:
        pairs = zip(self.times(self.layout.times[0]), self.amounts(name, most), strict=True)
        return [(time.date(), amount) for time, amount in pairs if time]

    def only(self, kept: Sequence[bool]) -> "Table":
        columns = {name: list(compress(column, kept)) for name, column in self.columns.items()}
        return replace(self, lines=list(compress(self.lines, kept)), columns=columns)

    def place(self, name: str) -> cells.Place:
        return lambda position: f"{self.source}, line {self.lines[position]}, column {name}"

    def append(self, row: delimited.Row) -> None:
        fitted = delimited.fitted(row, self.header, self.source)
        self.lines.append(row.line)
        for name, position in self.positions.items():
            self.columns.setdefault(name, []).append(fitted[position].strip())

    def takes(self, row: delimited.Row) -> bool:
        """Whether the row has a date where this table has them."""
        position = self.positions[self.layout.times[0]]
        return position < len(row.cells) and is_time(row.cells[position].strip())


def holds(file: File, layouts: Sequence[Layout]) -> bool:
    """Whether one of the layouts has its header near the top of the file."""
    if file.head.lstrip().startswith(("[", "{", "<")):
        return False
    head = _squeezed(file.head)
    likely = [
        layout for layout in layouts if all(_key(name) in head for name in layout.times + layout.needed)
    ]
    return any(
        layout.fits(_SEPARATOR.split(line))
        for layout in likely
        for line in head.splitlines()
        if _key(layout.times[0]) in line
    )


def read_tables(
    file: File, layouts: Sequence[Layout], asked: DateOrder | None, usual: DateOrder | None = None
) -> list[Table]:
    """Each table that fits a layout, under the first that it fits. All share one order of day and month."""
    file.check_size(_MOST_MEGABYTES)
    tables = list(_tables(file, layouts))
    dates = {text for table in tables for name in table.layout.times for text in table.texts(name)}
    try:
        order = settle_order(sorted(dates), asked, usual)
    except DataError as error:
        raise DataError(f"{file.name}: {error}") from None
    for table in tables:
        table.order = order
    return tables


def _tables(file: File, layouts: Sequence[Layout]) -> Iterator[Table]:
    names = [name for layout in layouts for name in layout.times + layout.needed + layout.optional]
    table, after_title = None, False
    for row in delimited.read_rows(file.stream, file.name, names):
        filled = [cell for cell in row.cells if cell.strip()]
        if filled and _SUMMARY.fullmatch(filled[0].strip()):
            continue
        if table and table.takes(row):
            table.append(row)
        elif len(filled) < 2:
            after_title = True
            continue
        elif opened := _open_table(file, layouts, row):
            yield (table := opened)
        elif after_title:
            table = None
        elif table:
            # Without a title it is no other table's header, so it must be a row, if a wrong one.
            table.append(row)
        after_title = False


def _open_table(file: File, layouts: Sequence[Layout], header: delimited.Row) -> Table | None:
    keys = [_key(cell) for cell in header.cells]
    for layout in layouts:
        if layout.fits(keys):
            names = layout.times + layout.needed + layout.optional
            found = delimited.find_columns(keys, file.name, (), [_key(name) for name in names])
            positions = {name: found[_key(name)] for name in names if _key(name) in found}
            return Table(file.name, layout, header, positions)
    return None


def _key(name: str) -> str:
    """A column's name without its case, its spaces, or the table's name that Samsung puts before some."""
    key = name.casefold().translate(_NOT_NAME).strip()
    return key.rpartition(".")[2] if key.startswith("com.samsung.") else key


@lru_cache(maxsize=1)
def _squeezed(head: str) -> str:
    """Each reader in turn asks about the same file."""
    return head.casefold().translate(_NOT_NAME)
