"""Garmin's FIT files of wellness data: monitoring files for steps and heart rate, and sleep files."""

import struct
from collections.abc import Iterator
from typing import Any

from veilband.sources.exports.days import MOST_HEART_RATE, MOST_STEPS
from veilband.sources.exports.files import File, cut_short
from veilband.sources.exports.records import Records
from veilband.sources.exports.timeline import UNKNOWN_OFFSET
from veilband.sources.exports.times import DAY, date_of, offset_at

_FIT_EPOCH = 631_065_600
# Smaller timestamps count from when the device was switched on.
_FIRST_DATED = 0x10000000
# Settings, workouts, courses and the like. A workout's steps are in the monitoring files too.
_OTHER_FILE_TYPES = {1, 2, 3, 4, 5, 6, 7, 10, 11, 14, 20, 34, 35, 40}
_ON_FOOT = (1, 6)
_ASLEEP = (2, 3, 4)
_SLEEP_EVENT, _START = 74, 0
_LONGEST_STAGE = 6 * 3600
# Besides its own errors, the decoder lets these through for some damaged files.
_FAULTS = (struct.error, ArithmeticError, AssertionError, LookupError, TypeError, ValueError)

Fields = dict[str, Any]


def read(file: File, records: Records) -> bool:
    if file.stream.peek(12)[8:12] != b".FIT":
        return False
    try:
        _read_messages(file, records)
    except _FAULTS as error:
        raise cut_short(file.name, str(error)) from None
    return True


def _read_messages(file: File, records: Records) -> None:
    device = offset = stage_start = None
    stages, rates = [], []
    for name, fields, time in _messages(file):
        if name == "file_id":
            if fields.get("type") in _OTHER_FILE_TYPES:
                break
            device, stage_start = fields.get("serial_number"), None
        if time is None:
            continue
        if "local_timestamp" in fields and abs(ahead := fields["local_timestamp"] + _FIT_EPOCH - time) < DAY:
            offset = records.offsets[time] = round(ahead / 900) * 900
        if name == "monitoring" and fields.get("activity_type") in _ON_FOOT:
            # The raw number is steps, though the profile halves it where it calls the field cycles.
            if (steps := fields.get("steps", fields.get("cycles"))) is not None and steps <= MOST_STEPS:
                local = time + (offset_at(time, records.choices.zone) if offset is None else offset)
                # The total written at midnight closes the day before, but a zero opens the new one.
                date = date_of((local - (steps > 0)) // DAY)
                records.add_running_total(date, steps, device, fields["activity_type"])
        elif name == "monitoring_hr_data":
            # The second of these is a mean over seven days.
            rate = fields.get("current_day_resting_heart_rate") or fields.get("resting_heart_rate", 0)
            if rate <= MOST_HEART_RATE:
                rates.append((time, time, UNKNOWN_OFFSET if offset is None else offset, rate, ""))
        elif name == "event" and (fields.get("event"), fields.get("event_type")) == (_SLEEP_EVENT, _START):
            stage_start = time
        elif name == "sleep_level":
            # A level is stamped when it ends.
            if stage_start is not None and time - stage_start <= _LONGEST_STAGE:
                stages.append((stage_start, time, UNKNOWN_OFFSET, fields.get(name) in _ASLEEP, str(device)))
            stage_start = time
    records.sleep.add_rows(stages)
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
