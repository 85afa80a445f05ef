"""From what a wearer downloaded to days."""

import datetime as dt
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from veilband.errors import DataError
from veilband.sources.exports import apple, fitabase, fitbit_account, fitbit_takeout, garmin, samsung
from veilband.sources.exports.dating import date_in_name
from veilband.sources.exports.days import Day
from veilband.sources.exports.diary import Choices, Diary, merge
from veilband.sources.exports.files import Progress, walk
from veilband.sources.exports.times import DateOrder, find_zone

# A reader takes a file and its vendor's diary, and says whether the file was one of its own.
_READERS = (
    ("Garmin", garmin.read),
    ("Apple", apple.read),
    ("Fitbit", fitabase.read),
    ("Fitbit", fitbit_account.read),
    ("Samsung", samsung.read),
    ("Fitbit", fitbit_takeout.read),
)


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
    diaries = {vendor: Diary(choices) for vendor, _ in _READERS}
    dates = []
    with closing(walk(Path(path), progress or (lambda done, total: None))) as files:
        for file in files:
            if any(read(file, diaries[vendor]) for vendor, read in _READERS):
                dates.append(file.stated_date or date_in_name(file.name, choices.zone) or file.packed_on)
    if not dates:
        raise DataError(
            f"{path} holds no steps, sleep or resting heart rate in a form that Veilband reads. Give a zip, "
            "a folder or a file from Apple Health (XML), Fitbit (Takeout JSON, or CSV with English column "
            "names), Fitabase (daily tables as CSV), Samsung Health (CSV) or Garmin (wellness FIT files)."
        )
    fitabase.check_person(str(path), diaries["Fitbit"].people, person)
    return Export(merge(list(diaries.values())), max(filter(None, dates), default=None))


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
