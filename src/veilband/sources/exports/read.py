"""From what a wearer downloaded to days."""

import datetime as dt
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from veilband.errors import DataError
from veilband.sources.exports.csv_tables import read_csv
from veilband.sources.exports.dating import date_in_name
from veilband.sources.exports.days import Day
from veilband.sources.exports.files import File, Progress, walk
from veilband.sources.exports.records import Choices, Records, merge
from veilband.sources.exports.tables import Layout
from veilband.sources.exports.times import DateOrder, find_zone
from veilband.sources.exports.vendors import apple, fitbit_tables, fitbit_takeout, garmin, samsung


class Vendor(NamedTuple):
    """The layouts of a vendor's CSV files, and a reader of its others, which says if a file was its own."""

    layouts: Sequence[Layout] = ()
    read: Callable[[File, Records], bool] = lambda file, records: False


VENDORS = {
    "Garmin": Vendor(read=garmin.read),
    "Apple Health": Vendor(read=apple.read),
    "Fitbit": Vendor(fitbit_tables.LAYOUTS, fitbit_takeout.read),
    "Samsung Health": Vendor(samsung.LAYOUTS),
}


@dataclass(frozen=True)
class Export:
    """An export's days in date order, perhaps none, and the day on which it was made, if it says."""

    days: list[Day]
    made_on: dt.date | None


def load_export(
    path: str | os.PathLike[str],
    *,
    timezone: str | None = None,
    person: str | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
) -> Export:
    """Read a zip, a folder or one file. Files are known by their content.

    `timezone`, `person` and `date_order` serve where the files cannot tell. `progress` is called with the
    bytes done and their total.
    """
    choices = Choices(find_zone(timezone), person, date_order)
    found = {name: Records(choices) for name in VENDORS}
    dates = []
    with closing(walk(Path(path), progress or (lambda done, total: None))) as files:
        for file in files:
            if any(
                vendor.read(file, found[name]) or read_csv(file, vendor.layouts, found[name])
                for name, vendor in VENDORS.items()
            ):
                dates.append(file.stated_date or date_in_name(file.name, choices.zone) or file.packed_on)
    if not dates:
        raise DataError(
            f"{path} holds no steps, sleep or resting heart rate in a form that Veilband reads. Give a zip, "
            "a folder or a file from Apple Health (XML), Fitbit (Takeout JSON, or CSV with English column "
            "names), Fitabase (daily tables as CSV), Samsung Health (CSV) or Garmin (wellness FIT files)."
        )
    found["Fitbit"].check_person(str(path))
    return Export(merge(list(found.values())), max(filter(None, dates), default=None))


def read_export(
    path: str | os.PathLike[str],
    *,
    timezone: str | None = None,
    person: str | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
) -> list[Day]:
    """The days that `load_export` finds. An export without any is an error."""
    days = load_export(path, timezone=timezone, person=person, date_order=date_order, progress=progress).days
    if not days:
        raise DataError(
            f"{path} is an export, but it has no record of steps, sleep or resting heart rate. "
            "Export again with those included; from Garmin, take the wellness files, not an activity's."
        )
    return days
