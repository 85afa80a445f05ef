"""Fitbit's archive from Google Takeout: JSON files of about a month each, among thousands of others."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any

import msgspec

from veilband.errors import DataError
from veilband.sources import delimited
from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_SLEEP_MINUTES, MOST_STEPS
from veilband.sources.exports.diary import Diary, SleepLog
from veilband.sources.exports.files import File, cut_short
from veilband.sources.exports.timeline import UNKNOWN_OFFSET
from veilband.sources.exports.times import DAY, find_zone, parse_time, seconds, settle_order

_OWN_NAME = re.compile(r"(steps|sleep|resting_heart_rate)-\d{4}-\d\d-\d\d.*\.json", re.IGNORECASE)
# These have the very shape of steps.
_LOOK_ALIKES = re.compile(
    r"altitude|calorie|distance|elevation|floors|heart|height|minutes|sleep|weight", re.IGNORECASE
)
_MOST_STEPS_A_MINUTE = 350
# A month of minutes takes 3 MB.
_MOST_MEGABYTES = 50

Entries = list[dict[str, Any]]


def read(file: File, diary: Diary) -> bool:
    if _is_profile(file):
        _read_profile(file, diary)
        return False
    kind = _kind(file)
    if kind == "sleep":
        _add_sleep(file, _entries(file), diary)
    elif kind == "resting_heart_rate":
        _add_heart_rates(file, _entries(file), diary)
    elif kind == "steps":
        return _add_steps(file, _entries(file), diary)
    return kind is not None


def _kind(file: File) -> str | None:
    head = file.head[:4000].lstrip()
    if head.startswith("["):
        if '"dateOfSleep"' in head or '"minutesAsleep"' in head:
            return "sleep"
        if '"dateTime"' in head and re.search(r'"value"\s*:\s*\{[^{}]*"error"', head):
            return "resting_heart_rate"
        plain = '"dateTime"' in head and re.search(r'"value"\s*:\s*["\d]', head)
        if plain and (_is_named_steps(file) or not _LOOK_ALIKES.search(file.base_name)):
            return "steps"
    named = _OWN_NAME.fullmatch(file.base_name)
    return named[1].lower() if named else None


def _is_named_steps(file: File) -> bool:
    return "steps" in file.base_name.casefold()


def _entries(file: File) -> Entries:
    file.check_size(_MOST_MEGABYTES)
    with delimited.open_text(file.stream, file.name) as text:
        try:
            return msgspec.json.decode(text.read(), type=Entries)
        except (msgspec.DecodeError, RecursionError) as error:
            raise cut_short(file.name, str(error)) from None


def _texts(entries: Entries, key: str) -> list[str]:
    return [str(entry.get(key)) for entry in entries]


def _place(file: File, key: str) -> cells.Place:
    return lambda position: f"{file.name}, entry {position + 1}, {key}"


def _times(file: File, entries: Entries, key: str, diary: Diary) -> list[dt.datetime | None]:
    texts = _texts(entries, key)
    order = settle_order(texts, diary.choices.date_order, usual="month-first")
    return cells.times(texts, order, _place(file, key))


def _add_steps(file: File, entries: Entries, diary: Diary) -> bool:
    """Steps by the minute, stamped in UTC."""
    place = _place(file, "value")
    named = _is_named_steps(file)
    if not named and not all(text.isdigit() and len(text) < 4 for text in _texts(entries, "value")):
        return False
    steps = cells.amounts(_texts(entries, "value"), MOST_STEPS, place)
    starts = _instants(file, _texts(entries, "dateTime"), diary)
    # Altitude comes in tens of feet, and minutes of activity by the day.
    odd = max(steps, default=0) > _MOST_STEPS_A_MINUTE or not any(count % 10 for count in steps)
    if not named and (odd or not any(start % DAY for start in starts)):
        return False
    timeline = diary.steps if named else diary.likely_steps
    timeline.add(starts, [start + 60 for start in starts], UNKNOWN_OFFSET, steps, timeline.source())
    return True


def _instants(file: File, texts: list[str], diary: Diary) -> list[int]:
    """Years of minutes have few distinct dates and few distinct times of day, so each is parsed once."""
    place = _place(file, "dateTime")
    dates = [text[:9] for text in texts]
    if not all(re.fullmatch(r"\d\d/\d\d/\d\d ", date) for date in set(dates)):
        dates = texts
    order = settle_order(dict.fromkeys(dates), diary.choices.date_order, usual="month-first")

    def parse(text: str) -> int:
        return seconds(parse_time(text, order))

    starts = cells.parse_column(dates, parse, place)
    if dates is texts:
        return starts
    clocks = cells.parse_column(
        [text[9:] for text in texts], lambda clock: parse(f"1970-01-01 {clock}"), place
    )
    return [start + clock for start, clock in zip(starts, clocks, strict=True)]


def _add_sleep(file: File, entries: Entries, diary: Diary) -> None:
    """Logs, in local time."""
    minutes = cells.amounts(
        _texts(entries, "minutesAsleep"), MOST_SLEEP_MINUTES, _place(file, "minutesAsleep")
    )
    columns = [_times(file, entries, key, diary) for key in ("startTime", "endTime", "dateOfSleep")]
    for asleep, start, end, date in zip(minutes, *columns, strict=True):
        if start and end:
            diary.sleep_logs.append(SleepLog(seconds(start), seconds(end), asleep, (date or end).date()))
        elif date:
            diary.state("sleep_minutes", date.date(), asleep)


def _add_heart_rates(file: File, entries: Entries, diary: Diary) -> None:
    readings = [inner if isinstance(inner := entry.get("value"), dict) else entry for entry in entries]
    rates = cells.amounts(_texts(readings, "value"), MOST_HEART_RATE, _place(file, "value"))
    for time, rate in zip(_times(file, entries, "dateTime", diary), rates, strict=True):
        if time:
            diary.state("resting_heart_rate", time.date(), rate)


def _is_profile(file: File) -> bool:
    header = file.head[:4000].partition("\n")[0]
    return "timezone" in header and "stride_length_walking" in header


def _read_profile(file: File, diary: Diary) -> None:
    # The profile is only a hint: without it, the machine's zone serves.
    with suppress(DataError):
        for _, row in delimited.read_records(file.stream, file.name, ["timezone"]):
            diary.profile_zone = find_zone(row["timezone"])
