"""From what a wearer downloaded to days."""

import datetime as dt
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypedDict, Unpack

from veilband.errors import DataError
from veilband.progress import Progress, unwatched
from veilband.sources.exports.choices import People
from veilband.sources.exports.csv_tables import read_csv
from veilband.sources.exports.dating import Dates, dates_of
from veilband.sources.exports.days import MEASURES, Day
from veilband.sources.exports.files import File, walk
from veilband.sources.exports.records import Choices, Records, merge
from veilband.sources.exports.tables import Layout
from veilband.sources.exports.times import DateOrder, find_zone
from veilband.sources.exports.vendors import (
    apple,
    daily,
    fitbit_tables,
    fitbit_takeout,
    garmin,
    google_fit,
    health_connect,
    samsung,
)
from veilband.sources.kinds import HEAD_BYTES, file_kind

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


class Vendor(NamedTuple):
    """The layouts of a vendor's CSV files, and a reader of its others, which says if a file was its own.

    `mark` is in the names of its download's other files. It tells an empty export from a wrong file.
    """

    layouts: Sequence[Layout] = ()
    read: Callable[[File, Records], bool] = lambda file, records: False
    mark: str = ""


# The first to know a file reads it.
VENDORS = {
    "Garmin": Vendor(read=garmin.read, mark="DI_CONNECT/"),
    "Apple Health": Vendor(read=apple.read),
    "Health Connect": Vendor(read=health_connect.read),
    "Samsung Health": Vendor(samsung.LAYOUTS, mark=r"com\.samsung\.s?health\."),
    "Google Fit": Vendor(google_fit.LAYOUTS, google_fit.read, "Takeout/Fit/"),
    "Oura": Vendor(daily.OURA),
    "Fitbit": Vendor(
        fitbit_tables.LAYOUTS + fitbit_takeout.LAYOUTS, fitbit_takeout.read, "Takeout/(Fitbit|Google Health)/"
    ),
    "Whoop": Vendor(daily.WHOOP),
    "Withings": Vendor(daily.WITHINGS),
    "Zepp Life": Vendor(daily.ZEPP),
    "Mi Fitness": Vendor(daily.MI_FITNESS),
    "a plain table": Vendor(daily.PLAIN),
}


@dataclass(frozen=True)
class Export:
    """An export's days in date order, perhaps none, and the day on which it was made, if it says."""

    days: list[Day]
    made_on: dt.date | None
    vendors: list[str]
    # Days dated after the export was made, which are left out.
    future_days: int

    def checked_days(self, path: object) -> list[Day]:
        if not self.days:
            raise DataError(
                f"{path} is an export, but it has no record of steps, sleep or resting heart rate. "
                "Export again with those included; from Garmin, take the wellness files, not an activity's."
            )
        return self.days


class Reading(TypedDict, total=False):
    """The options of `load_export`, for those who hand them on."""

    timezone: str | None
    person: str | None
    date_order: DateOrder | None
    progress: Progress | None


def load_export(
    path: str | os.PathLike[str],
    *,
    timezone: str | None = None,
    person: str | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
) -> Export:
    """Read an archive, a folder or one file. Files are known by their content, where that can tell.

    `timezone`, `person` and `date_order` serve where the files cannot tell. `progress` is called with the
    bytes done and their total.
    """
    choices = Choices(find_zone(timezone), People(person), date_order)
    found = {name: Records(choices) for name in VENDORS}
    dates, marked = defaultdict[str, set[Dates]](set), defaultdict[str, set[Dates]](set)
    with closing(walk(Path(path), progress or unwatched)) as files:
        for file in files:
            for name, vendor in VENDORS.items():
                if vendor.read(file, found[name]) or read_csv(file, vendor.layouts, found[name]):
                    dates[name].add(dates_of(file, choices.zone))
                    break
                if _is_marked(file, vendor, Path(path)):
                    marked[name].add(dates_of(file, choices.zone))
    # A tracker that was never worn leaves no file of records, and that must not stop a report.
    if not (dates := dates or marked):
        raise _not_an_export(Path(path))
    choices.people.check(str(path))
    measures, future = [], set()
    for name, theirs in dates.items():
        last_day = max(each.last_day for each in theirs)
        measures.append(found[name].measures())
        for values in measures[-1].values():
            for date in [date for date in values if date > last_day]:
                future.add(date)
                del values[date]
    made_on = max(
        (each.made_on for theirs in dates.values() for each in theirs if each.made_on), default=None
    )
    return Export(merge(measures), made_on, list(dates), len(future))


def _is_marked(file: File, vendor: Vendor, given: Path) -> bool:
    """Only the whole download counts, and not a stray file or folder from inside it."""
    found = vendor.mark and re.search(vendor.mark, file.name.replace("\\", "/"))
    return bool(found and found.end() > len(str(given)))


def _not_an_export(path: Path) -> DataError:
    kind = None
    if path.is_file():
        with path.open("rb") as file:
            kind = "a workbook" if path.suffix.lower() in _WORKBOOKS else file_kind(file.read(HEAD_BYTES))
    *brands, _ = VENDORS
    return DataError(
        f"{path} {f'is {kind}, and ' if kind else ''}holds no steps, sleep or resting heart rate in a form "
        f"that Veilband reads. Give an export from {', '.join(sorted(brands))} or Fitabase, with its files' "
        f"own names, or a CSV file with the column date and any of {', '.join(MEASURES)}."
    )


def read_export(path: str | os.PathLike[str], **options: Unpack[Reading]) -> list[Day]:
    """The days that `load_export` finds. An export without any is an error."""
    return load_export(path, **options).checked_days(path)
