"""Fitbit's tables in local time: the CSV from an account's "Data Export" page, and Fitabase's daily files."""

import re
from functools import partial

from veilband.sources.exports.days import MEASURES
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import PLAIN_NAMES, Layout, Table, add_rows

# A Fitabase file of one person has no Id column, but is named like P01_dailyActivity_20240301_20240331.csv.
_PERSON_IN_NAME = re.compile(r"(.+)_(daily[A-Z]\w+|sleep\w*Day)_\d{8}_\d{8}")


def _add_chosen_person(table: Table, records: Records) -> None:
    named = _PERSON_IN_NAME.match(table.file.base_name)
    people = [person or (named[1] if named else "") for person in table.texts("Id?")]
    add_rows(table.only(records.choices.people.rows_to_read(people)), records)


_fitabase = partial(Layout, others=("Id?",), usual_order="month-first", read=_add_chosen_person)

LAYOUTS = (
    _fitabase(
        date="ActivityDate",
        steps="TotalSteps",
        sleep=("TotalMinutesAsleep?",),
        heart_rate="RestingHeartRate?",
    ),
    _fitabase(date="ActivityDay", steps="StepTotal"),
    _fitabase(date="SleepDay", sleep=("TotalMinutesAsleep",)),
    Layout(date="Date", steps="Steps", others=("Calories Burned",), without=PLAIN_NAMES),
    Layout(date="Date", steps="Steps", mark=r"^\W*activities\W*$"),
    Layout(start="Start Time", end="End Time", sleep=("Minutes Asleep",)),
    Layout(date="Date", sleep=("Minutes Asleep",), others=("Minutes Awake", "Time in Bed")),
    # These hold no measure, but they come first in the file and help to settle the order of its dates.
    Layout(date="Date", others=("Weight", "BMI", "Fat"), without=MEASURES),
    Layout(date="Date", others=("Calories In",), without=MEASURES),
)
