"""One reader for the vendors' tables. A Layout says which columns hold what."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import msgspec

from veilband.sources import delimited
from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_SLEEP_MINUTES, MOST_STEPS
from veilband.sources.exports.files import File, cut_short
from veilband.sources.exports.records import Records
from veilband.sources.exports.sleep import SleepLog
from veilband.sources.exports.times import DAY, DateOrder, date_of, find_zone, seconds, settle_order

# A month of minutes takes 3 MB.
_MOST_JSON_MEGABYTES = 50

# A table with one of these is a plain table, whatever other columns it has.
PLAIN_NAMES = ("sleep_minutes", "resting_heart_rate")

Entries = list[dict[str, Any]]


def add_rows(table: "Table", records: Records) -> None:
    """Each row is a day or, if it has a start and an end, one night or nap."""
    layout = table.layout
    starts, ends = table.times(layout.start), table.times(layout.end)
    dates = [date or (end and end.date()) for date, end in zip(table.dates(layout.date), ends, strict=True)]
    for measure, name, most in (
        ("steps", layout.steps, MOST_STEPS),
        ("resting_heart_rate", layout.heart_rate, MOST_HEART_RATE),
    ):
        if name in table.columns:
            for date, value in zip(dates, table.amounts(name, most), strict=True):
                records.add_day(measure, date, value)
    most = MOST_SLEEP_MINUTES * layout.per_minute
    stages = [table.amounts(name, most) for name in layout.sleep if name in table.columns]
    for date, start, end, *asleep in zip(dates, starts, ends, *stages, strict=True) if stages else ():
        minutes = sum(asleep) / layout.per_minute if sum(asleep) <= most else 0
        if date and end:
            records.sleep_logs.append(SleepLog(seconds(start or end), seconds(end), minutes, date))
        else:
            records.add_day("sleep_minutes", date, minutes)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A kind of table, by the names of its columns.

    "Date|Datum" is either name, "Steps?" may be absent, and "#1" is the first column, whatever its name.
    """

    date: str = ""
    start: str = ""
    end: str = ""
    steps: str = ""
    # These add up to the time asleep, in minutes or, with `per_minute` 60, in seconds.
    sleep: tuple[str, ...] = ()
    per_minute: int = 1
    heart_rate: str = ""
    # Further columns, which tell this table from others or which `read` uses.
    others: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    # Where the columns do not tell, a pattern that the file's name or top must show.
    mark: str = ""
    usual_order: DateOrder | None = None
    read: Callable[["Table", Records], None] = add_rows

    @property
    def times(self) -> list[str]:
        return [name for name in (self.date, self.start, self.end) if name]

    @property
    def names(self) -> list[str]:
        return list(filter(None, (*self.times, self.steps, *self.sleep, self.heart_rate, *self.others)))


@dataclass
class Table:
    """Rows of text, by the layout's column names. `numbers` are their lines, or their entries in JSON."""

    file: File
    layout: Layout
    columns: dict[str, list[str]]
    numbers: list[int] = field(default_factory=list)
    where: str = "line {}, column {}"
    order: DateOrder = "day-first"

    def texts(self, name: str) -> list[str]:
        return self.columns.get(name) or [""] * len(self.numbers)

    def amounts(self, name: str, most: float) -> list[float]:
        return cells.amounts(self.texts(name), most, self.place(name))

    def times(self, name: str) -> list[dt.datetime | None]:
        return cells.times(self.texts(name), self.order, self.place(name))

    def dates(self, name: str) -> list[dt.date | None]:
        """A Unix time that labels a day is a midnight, UTC's or the wearer's: the nearest date is meant."""
        return [
            time and (date_of(round(seconds(time) / DAY)) if time.tzinfo and ":" not in text else time.date())
            for time, text in zip(self.times(name), self.texts(name), strict=True)
        ]

    def zones(self, name: str, default: dt.tzinfo | None) -> list[dt.tzinfo | None]:
        return cells.parse_column(
            self.texts(name),
            lambda text: default if cells.is_placeholder(text) else find_zone(text),
            self.place(name),
        )

    def only(self, kept: Sequence[bool]) -> "Table":
        columns = {name: list(compress(column, kept)) for name, column in self.columns.items()}
        return replace(self, numbers=list(compress(self.numbers, kept)), columns=columns)

    def place(self, name: str) -> cells.Place:
        return lambda row: (
            f"{self.file.name}, {self.where.format(self.numbers[row], name.rstrip('?').split('|')[0])}"
        )


def order_of(tables: Sequence[Table], asked: DateOrder | None) -> DateOrder:
    """The one order of day and month in the tables of a file."""
    dates = {text for table in tables for name in table.layout.times for text in table.texts(name)}
    return settle_order(sorted(dates), asked, tables[0].layout.usual_order, tables[0].file.name)


def read_entries(file: File, layout: Layout, records: Records, entries: Entries) -> None:
    """Read JSON objects as the rows of a table."""
    keys = {name: name.rstrip("?") for name in layout.names}
    columns = {name: [_text(entry.get(key)) for entry in entries] for name, key in keys.items()}
    table = Table(file, layout, columns, list(range(1, len(entries) + 1)), "entry {}, {}")
    table.order = order_of([table], records.choices.date_order)
    layout.read(table, records)


def _text(value: object) -> str:
    """Fitbit wraps a rate in an object, and Garmin's older exports a date."""
    return str(value.get("value", value.get("date")) if isinstance(value, dict) else value)


def load_json(file: File, shape: Any = Entries, megabytes: int = _MOST_JSON_MEGABYTES) -> Any:
    file.check_size(megabytes)
    with delimited.open_text(file.stream, file.name) as text:
        try:
            return msgspec.json.decode(text.read(), type=shape)
        except (msgspec.DecodeError, RecursionError) as error:
            raise cut_short(file.name, str(error)) from None
