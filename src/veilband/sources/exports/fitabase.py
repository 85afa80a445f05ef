"""Fitabase's daily tables of Fitbit data, for one person or merged for a whole study."""

import re
from collections.abc import Collection

from veilband.errors import DataError
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_SLEEP_MINUTES, MOST_STEPS
from veilband.sources.exports.diary import Diary
from veilband.sources.exports.files import File
from veilband.sources.exports.sheets import Layout, holds, read_tables
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

_LAYOUTS = (
    Layout(("ActivityDate",), ("TotalSteps",), ("Id", "RestingHeartRate", "TotalMinutesAsleep")),
    Layout(("ActivityDay",), ("StepTotal",), ("Id",)),
    Layout(("SleepDay",), ("TotalMinutesAsleep",), ("Id",)),
)
_COLUMNS = {
    "TotalSteps": ("steps", MOST_STEPS),
    "StepTotal": ("steps", MOST_STEPS),
    "TotalMinutesAsleep": ("sleep_minutes", MOST_SLEEP_MINUTES),
    "RestingHeartRate": ("resting_heart_rate", MOST_HEART_RATE),
}
# A file of one person has no Id column, but is named like P01_dailyActivity_20240301_20240331.csv.
_PERSON_IN_NAME = re.compile(r"(.+)_(daily[A-Z]\w+|sleep\w*Day)_\d{8}_\d{8}")


def read(file: File, diary: Diary) -> bool:
    if not holds(file, _LAYOUTS):
        return False
    named = _PERSON_IN_NAME.match(file.base_name)
    chosen = diary.choices.person
    for table in read_tables(file, _LAYOUTS, diary.choices.date_order, usual="month-first"):
        people = [person or (named[1] if named else "") for person in table.texts("Id")]
        diary.people.update(filter(None, people))
        if chosen is not None and any(people):
            table = table.only([_key(person) == _key(chosen) for person in people])
        for column in _COLUMNS.keys() & table.columns.keys():
            measure, most = _COLUMNS[column]
            for date, value in table.by_date(column, most):
                diary.state(measure, date, value)
    return True


def check_person(source: str, people: Collection[str], chosen: str | None) -> None:
    """Make sure that the days are one person's."""
    keys = set(map(_key, people))
    if chosen is None and len(keys) > 1:
        raise DataError(
            f"{source} holds {len(keys)} people. Say which with --person ID: {listed(sorted(people))}."
        )
    if chosen is not None and keys and _key(chosen) not in keys:
        raise DataError(f"{source} has no person {quoted(chosen)}. Choose from {listed(sorted(people))}.")


def _key(person: str) -> str:
    """A data frame may have saved the Id as a decimal number."""
    return match_key(person).removesuffix(".0")
