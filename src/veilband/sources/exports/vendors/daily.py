"""Vendors whose CSV files have a row for each day or night, and so need little more than their columns."""

import re
from dataclasses import replace

import msgspec

from veilband.errors import DataError
from veilband.sources.exports import cells
from veilband.sources.exports.days import HIGHEST, MEASURES, MOST_HEART_RATE
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import PLAIN_NAMES, Layout, Table, add_rows
from veilband.sources.exports.times import parse_time, seconds
from veilband.text import quoted


def _add_oura_sleeps(table: Table, records: Records) -> None:
    """Only a night gives a resting rate. A "rest" is a sleep that the wearer has said was none."""
    table = table.only([kind.casefold() not in ("deleted", "rest") for kind in table.texts("type")])
    add_rows(table, records)
    nights = table.only([kind.casefold() == "long_sleep" for kind in table.texts("type")])
    rates = nights.amounts("lowest_heart_rate?", MOST_HEART_RATE)
    for date, rate in zip(nights.dates("bedtime_end"), rates, strict=True):
        records.add_day("resting_heart_rate", date, rate)


OURA = (
    Layout(
        date="date",
        steps="Steps?",
        sleep=("Total Sleep Duration?",),
        per_minute=60,
        heart_rate="Lowest Resting Heart Rate?",
        others=("Total Sleep Duration|Lowest Resting Heart Rate",),
        without=PLAIN_NAMES,
    ),
    Layout(date="day", steps="steps", others=("active_calories|contributors",)),
    Layout(
        start="bedtime_start",
        end="bedtime_end",
        sleep=("total_sleep_duration",),
        per_minute=60,
        others=("type", "lowest_heart_rate?"),
        read=_add_oura_sleeps,
    ),
)

# Cycles and sleeps both list each night. Only cycles have the rate, and only sleeps the naps.
WHOOP = (
    Layout(
        start="Sleep onset",
        end="Wake onset",
        sleep=("Asleep duration (min)",),
        heart_rate="Resting heart rate (bpm)?",
    ),
)

WITHINGS = (
    Layout(date="date", steps="value", mark=r"aggregates_steps"),
    Layout(start="from", end="to", sleep=("light (s)", "deep (s)", "rem (s)?"), per_minute=60),
    Layout(start="von", end="bis", sleep=("leicht (s)", "tief (s)", "rem (s)?"), per_minute=60),
    # In other languages the same columns come first: two times, then light, deep, REM and awake seconds.
    Layout(
        start="#1",
        end="#2",
        sleep=("#3", "#4", "#5"),
        per_minute=60,
        others=("rem (s)|Duration to sleep (s)",),
        mark=r"^([^,;\t(\n]+[,;\t]){2}([^,;\t\n]+\(s\)\W*){4}",
    ),
)


def _add_zepp_sleeps(table: Table, records: Records) -> None:
    """The cell of naps lists the start and end of each."""

    def minutes(cell: str) -> str:
        times = [seconds(parse_time(text, "day-first")) for text in re.findall(r"\d{4}-[\d :+T-]+", cell)]
        asleep = sum(abs(end - start) for start, end in zip(times[::2], times[1::2], strict=False))
        return f"{asleep / 60:.2f}" if times else cell.strip("[]")

    naps = cells.parse_column(table.texts("naps?"), minutes, table.place("naps"))
    add_rows(replace(table, columns=table.columns | {"naps?": naps}), records)


ZEPP = (
    Layout(date="date", steps="steps", others=("runDistance",)),
    Layout(
        date="date", sleep=("deepSleepTime", "shallowSleepTime", "REMTime?", "naps?"), read=_add_zepp_sleeps
    ),
)


def _add_mi_fitness_reports(table: Table, records: Records) -> None:
    """A row is one kind of report for one day, with its figures as JSON in one cell."""
    table = table.only([tag.casefold() == "daily_report" for tag in table.texts("Tag")])
    for measure, kind, key in zip(
        MEASURES, ("steps", "sleep", "heart_rate"), ("steps", "total_duration", "avg_rhr"), strict=True
    ):
        rows = table.only([text.casefold() == kind for text in table.texts("Key")])
        reports = cells.parse_column(rows.texts("Value"), _json_object, rows.place("Value"))
        values = cells.amounts(
            [str(each.get(key)) for each in reports], HIGHEST[measure], rows.place("Value")
        )
        for date, value in zip(rows.dates("Time"), values, strict=True):
            records.add_day(measure, date, value)


def _json_object(cell: str) -> dict[str, object]:
    try:
        return {} if cells.is_placeholder(cell) else msgspec.json.decode(cell.lower(), type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        raise DataError(f"{quoted(cell)} is not a report. Give the file as it was downloaded.") from None


MI_FITNESS = (Layout(date="Time", others=("Tag", "Key", "Value"), read=_add_mi_fitness_reports),)


def _add_plain_days(table: Table, records: Records) -> None:
    """Rows that differ on one date may be several people's, or parts of the day."""
    people = table.texts(_PERSON)
    table = table.only(records.choices.people.rows_to_read(people))
    values = [table.amounts(f"{measure}?", HIGHEST[measure]) for measure in MEASURES]
    seen: dict[object, float] = {}
    for row, (person, date, *amounts) in enumerate(
        zip(table.texts(_PERSON), table.dates("date"), *values, strict=True)
    ):
        for measure, amount in zip(MEASURES, amounts, strict=True):
            if date and amount and seen.setdefault((person, date, measure), amount) != amount:
                raise DataError(
                    f"{table.place(measure)(row)}: an earlier row gives {date} another value. "
                    "Give one wearer's table, with one row for each day."
                )
    add_rows(table, records)


_PERSON = "id|person|participant?"

PLAIN = (
    Layout(
        date="date",
        steps="steps?",
        sleep=("sleep_minutes?",),
        heart_rate="resting_heart_rate?",
        others=("|".join(MEASURES), _PERSON),
        # Zepp's tables of minutes and of walks.
        without=("time", "stop"),
        read=_add_plain_days,
    ),
)
