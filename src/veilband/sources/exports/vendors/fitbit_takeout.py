"""Fitbit's archive from Google Takeout: JSON files of about a month each, among thousands of others."""

import re
from contextlib import suppress

from veilband.errors import DataError
from veilband.sources import delimited
from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_STEPS
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import Layout, load_json, read_entries
from veilband.sources.exports.timeline import UNKNOWN_OFFSET
from veilband.sources.exports.times import DAY, find_zone, parse_time, seconds, settle_order

_OWN_NAME = re.compile(r"(steps|sleep|resting_heart_rate)-\d{4}-\d\d-\d\d.*\.json", re.IGNORECASE)
# These have the very shape of steps.
_LOOK_ALIKES = re.compile(
    r"altitude|calorie|distance|elevation|floors|heart|height|minutes|sleep|weight", re.IGNORECASE
)
_MOST_STEPS_A_MINUTE = 350

_SLEEP = Layout(
    date="dateOfSleep", start="startTime", end="endTime", sleep=("minutesAsleep",), usual_order="month-first"
)
_HEART_RATES = Layout(date="dateTime", heart_rate="value", usual_order="month-first")


def read(file: File, records: Records) -> bool:
    if re.match(r"(?=.*timezone).*stride_length_walking", file.head[:4000]):
        # The profile is only a hint: without it, the machine's zone serves.
        with suppress(DataError):
            for _, row in delimited.read_records(file.stream, file.name, ["timezone"]):
                records.usual_zone = find_zone(row["timezone"])
        return False
    kind = _kind(file)
    if kind == "sleep":
        read_entries(file, _SLEEP, records, load_json(file))
    elif kind == "resting_heart_rate":
        entries = [
            row | inner if isinstance(inner := row.get("value"), dict) else row for row in load_json(file)
        ]
        read_entries(file, _HEART_RATES, records, entries)
    elif kind == "steps":
        return _add_steps(file, records)
    return kind is not None


def _kind(file: File) -> str | None:
    head = file.head[:4000].lstrip()
    if head.startswith("["):
        if '"dateOfSleep"' in head or '"minutesAsleep"' in head:
            return "sleep"
        if '"dateTime"' in head and re.search(r'"value"\s*:\s*\{[^{}]*"error"', head):
            return "resting_heart_rate"
        plain = '"dateTime"' in head and re.search(r'"value"\s*:\s*["\d]', head)
        if plain and ("steps" in file.base_name.casefold() or not _LOOK_ALIKES.search(file.base_name)):
            return "steps"
    named = _OWN_NAME.fullmatch(file.base_name)
    return named[1].lower() if named else None


def _add_steps(file: File, records: Records) -> bool:
    """Steps by the minute, stamped in UTC."""
    entries = load_json(file)
    stamps, counts = ([str(entry.get(key)) for entry in entries] for key in ("dateTime", "value"))
    named = "steps" in file.base_name.casefold()
    if not named and not all(text.isdigit() and len(text) < 4 for text in counts):
        return False
    steps = cells.amounts(counts, MOST_STEPS, lambda row: f"{file.name}, entry {row + 1}, value")
    starts = _instants(file, stamps, records)
    # Altitude comes in tens of feet, and minutes of activity by the day.
    odd = max(steps, default=0) > _MOST_STEPS_A_MINUTE or not any(count % 10 for count in steps)
    if not named and (odd or not any(start % DAY for start in starts)):
        return False
    timeline = records.steps if named else records.likely_steps
    timeline.add(starts, [start + 60 for start in starts], UNKNOWN_OFFSET, steps, timeline.source())
    return True


def _instants(file: File, stamps: list[str], records: Records) -> list[int]:
    """Years of minutes have few distinct dates and few distinct times of day, so each is parsed once."""
    usual = all(re.fullmatch(r"\d\d/\d\d/\d\d ", date) for date in {stamp[:9] for stamp in stamps})
    dates = [stamp[:9] for stamp in stamps] if usual else stamps
    clocks = [f"1970-01-01 {stamp[9:] if usual else '00:00'}" for stamp in stamps]
    order = settle_order(dict.fromkeys(dates), records.choices.date_order, "month-first", file.name)

    def parse(texts: list[str]) -> list[int]:
        return cells.parse_column(
            texts, lambda text: seconds(parse_time(text, order)), lambda row: f"{file.name}, entry {row + 1}"
        )

    return [date + clock for date, clock in zip(parse(dates), parse(clocks), strict=True)]
