"""Garmin: an account export's JSON summaries of days and nights, and the watch's own FIT files."""

import datetime as dt
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from veilband.sources.exports.days import MOST_HEART_RATE, MOST_STEPS
from veilband.sources.exports.files import File, cut_short
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import Layout, load_json, read_entries
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Rank
from veilband.sources.exports.times import DAY, date_of, offset_at

_FIT_EPOCH = 631_065_600
# Smaller timestamps count from when the device was switched on.
_FIRST_DATED = 0x10000000
# Settings, workouts, skin temperatures and the like. A workout's steps are in the monitoring files too.
_OTHER_FILE_TYPES = {1, 2, 3, 4, 5, 6, 7, 10, 11, 14, 20, 34, 35, 40, 44, 68, 73}
_SLEEP_FILE = 49
_WIDEST_OFFSET = 18 * 3600
_ON_FOOT = (1, 6)
_ASLEEP = (2, 3, 4)
_SLEEP_EVENT, _START = 74, 0
_LONGEST_STAGE = 6 * 3600
# Besides its own errors, the decoder lets these through for some damaged files.
_FAULTS = (struct.error, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)

# Its restingHeartRate is a mean over seven days.
_DAYS = Layout(date="calendarDate", steps="totalSteps", heart_rate="currentDayRestingHeartRate")
_NIGHTS = Layout(
    date="calendarDate",
    sleep=("deepSleepSeconds", "lightSleepSeconds", "remSleepSeconds", "naps"),
    per_minute=60,
)

Fields = dict[str, Any]


class _Nap(TypedDict, total=False):
    napTimeSec: float | None


class _Night(TypedDict, total=False):
    calendarDate: Any
    deepSleepSeconds: Any
    lightSleepSeconds: Any
    remSleepSeconds: Any
    napList: list[_Nap] | None


def read(file: File, records: Records) -> bool:
    if file.start[8:12] != b".FIT":
        return _read_json(file, records)
    try:
        _read_messages(file, records)
    except _FAULTS as error:
        raise cut_short(file.name, str(error)) from None
    return True


def _read_json(file: File, records: Records) -> bool:
    keys = file.head if file.head.lstrip().startswith("[") and '"calendarDate"' in file.head else ""
    if '"totalSteps"' in keys or re.match(r"UDSFile_.*\.json$", file.base_name):
        read_entries(file, _DAYS, records, load_json(file))
    elif '"deepSleepSeconds"' in keys or file.base_name.endswith("_sleepData.json"):
        nights = load_json(file, list[_Night])
        for night in nights:
            night["naps"] = round(sum(nap.get("napTimeSec") or 0 for nap in night.get("napList") or ()))
        read_entries(file, _NIGHTS, records, nights)
    else:
        return False
    return True


def _is_summarised(days: Mapping[dt.date, set[float]], first: dt.date) -> bool:
    """Whether the JSON already gave a file's days. A watch starts a new file at least once a day."""
    dates = [first + dt.timedelta(later) for later in range(4)]
    return all(date in days for date in dates) and all(any(days[date]) for date in dates[:2])


def _read_messages(file: File, records: Records) -> None:
    kind = device = offset = stage_start = None
    stages, rates, checked = [], [], False
    for name, fields, time in _messages(file):
        if name == "file_id":
            kind, device, stage_start = fields.get("type"), fields.get("serial_number"), None
            if kind in _OTHER_FILE_TYPES:
                break
        if time is None:
            continue
        if (
            "local_timestamp" in fields
            and abs(ahead := fields["local_timestamp"] + _FIT_EPOCH - time) < _WIDEST_OFFSET
        ):
            offset = round(ahead / 900) * 900
            records.zones[time] = dt.timezone(dt.timedelta(seconds=offset))
        local = time + (offset_at(time, records.choices.zone) if offset is None else offset)
        if not checked and (kind == _SLEEP_FILE or name == "monitoring"):
            # Decoding takes 50 ms a day, and the JSON's figures would replace what it gave.
            checked, measure = True, "sleep_minutes" if kind == _SLEEP_FILE else "steps"
            if _is_summarised(records.day_values[measure], date_of(local // DAY)):
                break
        if name == "monitoring" and fields.get("activity_type") in _ON_FOOT:
            # The raw number is steps, though the profile halves it where it calls the field cycles.
            if (steps := fields.get("steps", fields.get("cycles"))) is not None and steps <= MOST_STEPS:
                # The total written at midnight closes the day before, but a zero opens the new one.
                date = date_of((local - (steps > 0)) // DAY)
                records.add_running_total(date, steps, device, fields["activity_type"])
        elif name == "monitoring_hr_data":
            # The second of these is a mean over seven days.
            rate = fields.get("current_day_resting_heart_rate") or fields.get("resting_heart_rate", 0)
            if rate <= MOST_HEART_RATE:
                rates.append((time, time, UNKNOWN_OFFSET if offset is None else offset, rate, "", Rank.OTHER))
        elif name == "event" and (fields.get("event"), fields.get("event_type")) == (_SLEEP_EVENT, _START):
            stage_start = time
        elif name == "sleep_level":
            # A level is stamped when it ends.
            if stage_start is not None and time - stage_start <= _LONGEST_STAGE:
                stages.append(
                    (stage_start, time, UNKNOWN_OFFSET, fields.get(name) in _ASLEEP, str(device), Rank.OTHER)
                )
            stage_start = time
    records.sleep_stages.add_rows(stages)
    records.heart_rates.add_rows(rates)


def _messages(file: File) -> Iterator[tuple[str, Fields, int | None]]:
    """Each message's name, raw fields and Unix time. One without a time has that of the one before."""
    import fitdecode  # It takes as long to load as all the other readers together.

    now = None
    frames = fitdecode.FitReader(
        file.stream,
        processor=None,
        check_crc=fitdecode.CrcCheck.RAISE,
        error_handling=fitdecode.ErrorHandling.IGNORE,
    )
    try:
        for frame in frames:
            if frame.frame_type == fitdecode.FIT_FRAME_DATA:
                fields = {
                    field.name: field.raw_value for field in frame.fields if field.raw_value is not None
                }
                if "timestamp" in fields:
                    now = fields["timestamp"]
                elif "timestamp_16" in fields and now is not None:
                    now += _forward(fields["timestamp_16"] - now)
                yield frame.name, fields, now + _FIT_EPOCH if now and now >= _FIRST_DATED else None
    except fitdecode.FitError as error:
        raise cut_short(file.name, str(error)) from None


def _forward(difference: int) -> int:
    """The step that 16 bits of a timestamp stand for. Messages may be a few minutes out of order."""
    slack = 600
    return (difference + slack) % 2**16 - slack
