"""The CSV from a Fitbit account's "Data Export" page: several titled tables in one file, in local time."""

import re

from veilband.sources.exports.days import MOST_SLEEP_MINUTES, MOST_STEPS
from veilband.sources.exports.diary import Diary, SleepLog
from veilband.sources.exports.files import File
from veilband.sources.exports.sheets import Layout, holds, read_tables
from veilband.sources.exports.times import seconds

_ACTIVITIES = Layout(("Date",), ("Steps",))
_SLEEP = Layout(("Start Time", "End Time"), ("Minutes Asleep",))
_OLDER_SLEEP = Layout(("Date",), ("Minutes Asleep", "Minutes Awake", "Time in Bed"))
# These hold no measure, but they come first in the file and help to settle the order of its dates.
_BODY = Layout(("Date",), ("Weight", "BMI", "Fat"))
_FOODS = Layout(("Date",), ("Calories In",))
# Any table may have a date and steps, perhaps of many people, so one of Fitbit's marks must be there too.
_MARKS = (Layout(("Date",), ("Steps", "Calories Burned")), _SLEEP, _OLDER_SLEEP, _BODY, _FOODS)
_TITLE = re.compile(r'^"?activities"?[,;\t| ]*\r?$', re.IGNORECASE | re.MULTILINE)


def read(file: File, diary: Diary) -> bool:
    if not holds(file, _MARKS) and not (holds(file, [_ACTIVITIES]) and _TITLE.search(file.head)):
        return False
    layouts = (_ACTIVITIES, _SLEEP, _OLDER_SLEEP, _BODY, _FOODS)
    for table in read_tables(file, layouts, diary.choices.date_order):
        if table.layout is _SLEEP:
            minutes = table.amounts("Minutes Asleep", MOST_SLEEP_MINUTES)
            for start, end, asleep in zip(*map(table.times, _SLEEP.times), minutes, strict=True):
                if end:
                    diary.sleep_logs.append(SleepLog(seconds(start or end), seconds(end), asleep, end.date()))
        elif table.layout is _ACTIVITIES:
            for date, steps in table.by_date("Steps", MOST_STEPS):
                diary.state("steps", date, steps)
        elif table.layout is _OLDER_SLEEP:
            for date, asleep in table.by_date("Minutes Asleep", MOST_SLEEP_MINUTES):
                diary.state("sleep_minutes", date, asleep)
    return True
