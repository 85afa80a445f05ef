"""Made-up exports of any length in every format, as dense as real ones. Each day has the same values."""

import datetime as dt
import json
import sqlite3
import struct
import tarfile
import zipfile
from contextlib import closing
from itertools import groupby

from fitdecode.utils import compute_crc

# 400 minutes of walking from 08:00, and 42 stages of 10 minutes from midnight, all in UTC.
WALKS, PACE, STAGES, RATE = 400, 21, 42, 58
STEPS, SLEEP = WALKS * PACE, STAGES * 10
FIT_EPOCH = 631_065_600

_FIT_TYPES = {"B": 0x02, "H": 0x84, "I": 0x86}
_ORIGIN = "row_id INTEGER PRIMARY KEY, app_info_id, device_info_id"
_SPAN = "start_time, start_zone_offset, end_time, end_zone_offset"
_HEALTH_CONNECT = {
    "device_info_table": "row_id INTEGER PRIMARY KEY, device_type",
    "steps_record_table": f"{_ORIGIN}, {_SPAN}, count",
    "sleep_session_record_table": f"{_ORIGIN}, {_SPAN}",
    "sleep_stages_table": "parent_key, stage_start_time, stage_end_time, stage_type",
    "resting_heart_rate_record_table": f"{_ORIGIN}, time, zone_offset, beats_per_minute",
}


def midnights(count):
    return [dt.datetime(2016, 1, 1, tzinfo=dt.UTC) + dt.timedelta(days=day) for day in range(count)]


def fit_message(number, *fields):
    """A definition and its data. A field is its number, its struct code and its value."""
    definition = b"".join(bytes([key, struct.calcsize(code), _FIT_TYPES[code]]) for key, code, _ in fields)
    data = b"".join(struct.pack(f"<{code}", value) for _, code, value in fields)
    return struct.pack("<BxxHB", 0x40, number, len(fields)) + definition + b"\0" + data


def fit_file(*messages, kind=32, serial=1):
    body = fit_message(0, (0, "B", kind), (3, "I", serial)) + b"".join(messages)
    content = struct.pack("<BBHI4s", 12, 0x20, 2100, len(body), b".FIT") + body
    return content + struct.pack("<H", compute_crc(content))


def health_connect_database(path, **tables):
    """Write rows by table name, in the order of the columns above."""
    with closing(sqlite3.connect(path)) as database, database:
        for name, columns in _HEALTH_CONNECT.items():
            database.execute(f"CREATE TABLE {name}({columns})")
            marks = ",".join("?" * len(columns.split(",")))
            database.executemany(f"INSERT INTO {name} VALUES({marks})", tables.get(name, ()))


def _at(day, minute):
    return day + dt.timedelta(minutes=minute)


def _ms(day, minute=0):
    return int(day.timestamp() + 60 * minute) * 1000


def _walks(days):
    return ((day, minute) for day in days for minute in range(480, 480 + WALKS))


def _stages(days):
    return ((day, minute) for day in days for minute in range(0, SLEEP, 10))


def _months(days):
    return ((first, list(month)) for first, month in groupby(days, lambda day: f"{day:%Y-%m}-01"))


def _csv(path, header, rows):
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{header}\n")
        file.writelines(f"{row}\n" for row in rows)


def _json(path, document):
    path.write_text(json.dumps(document))


def _health_connect(folder, days):
    health_connect_database(
        folder / "health_connect_export.db",
        device_info_table=[(1, 1), (2, 2)],
        steps_record_table=(
            (None, device, device, _ms(day, minute), 0, _ms(day, minute + 1), 0, PACE + device - 1)
            for day, minute in _walks(days)
            for device in (1, 2)
        ),
        sleep_session_record_table=((day.toordinal(), 1, 1, _ms(day), 0, _ms(day, SLEEP), 0) for day in days),
        sleep_stages_table=(
            (day.toordinal(), _ms(day, at), _ms(day, at + 10), 4) for day, at in _stages(days)
        ),
        resting_heart_rate_record_table=((None, 1, 1, _ms(day, 600), 0, RATE) for day in days),
    )
    return STEPS, SLEEP, RATE


def _takeout(folder, days):
    """Every minute of the day in JSON, and the walks again in CSV from a tracker and a phone, in a .tgz."""
    clocks = [(f"{at // 60:02}:{at % 60:02}:00", str(PACE * (0 <= at - 480 < WALKS))) for at in range(1440)]
    for first, month in _months(days):
        dates = [f"{day:%m/%d/%y}" for day in month]
        minutes = [
            {"dateTime": f"{date} {clock}", "value": steps} for date in dates for clock, steps in clocks
        ]
        _json(folder / f"steps-{first}.json", minutes)
        rows = (
            f"{_at(day, at):%Y-%m-%dT%H:%M}:{rest}"
            for day, at in _walks(month)
            for rest in (f"00Z,{PACE},Charge 6", "21.4Z,19,Phone Health Connect")
        )
        _csv(folder / f"steps_{first}.csv", "timestamp,steps,data source", rows)
    sleeps = (f"{day},{_at(day, SLEEP)},+00:00,{SLEEP}" for day in days)
    _csv(folder / "UserSleeps.csv", "sleep_start,sleep_end,end_utc_offset,minutes_asleep", sleeps)
    _csv(
        folder / "daily_resting_heart_rate.csv",
        "timestamp,beats per minute",
        (f"{day},{RATE}" for day in days),
    )
    files = sorted(folder.iterdir())
    with tarfile.open(folder / "takeout.tgz", "w:gz", compresslevel=1) as archive:
        for file in files:
            archive.add(file, file.name)
            file.unlink()
    return STEPS, SLEEP, RATE


def _samsung(folder, days):
    def span(day, minute, length):
        return f"{_at(day, minute):%F %T}.000,{_at(day, minute + length):%F %T}.000,UTC+0000"

    header = "start_time,end_time,time_offset"
    walks = (f"{span(day, at, 1)},{PACE}" for day, at in _walks(days))
    _csv(folder / "com.samsung.shealth.tracker.pedometer_step_count.csv", f"{header},count", walks)
    stages = (f"{span(day, at, 10)},40002" for day, at in _stages(days))
    _csv(folder / "com.samsung.health.sleep_stage.csv", f"{header},stage", stages)
    return STEPS, SLEEP, None


def garmin_fit(folder, days):
    """A monitoring file for each day, with a heart rate every minute, zipped as in an account's export."""
    with zipfile.ZipFile(folder / "A_UploadedFiles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for day in days:
            start = int(day.timestamp()) - FIT_EPOCH
            messages = [fit_message(103, (253, "I", start), (0, "I", start))]
            messages += [
                fit_message(55, (26, "H", (start + 60 * at) % 2**16), (27, "B", 70)) for at in range(1440)
            ]
            messages.append(fit_message(55, (253, "I", start + 86_399), (5, "B", 6), (3, "I", STEPS)))
            archive.writestr(f"{day:%F}.fit", fit_file(*messages))
    return STEPS, None, None


def garmin_json(folder, days):
    for first, month in _months(days):
        dates = [{"calendarDate": f"{day:%F}"} for day in month]
        totals = {
            "totalSteps": STEPS,
            "currentDayRestingHeartRate": RATE,
            "allDayStress": [{"level": 1}] * 250,
        }
        _json(folder / f"UDSFile_{first}.json", [date | totals for date in dates])
        stages = {"deepSleepSeconds": 3600, "lightSleepSeconds": 60 * SLEEP - 3600}
        _json(folder / f"{first}_sleepData.json", [date | stages for date in dates])
    return STEPS, SLEEP, RATE


def _google_fit(folder, days):
    _csv(folder / "Daily activity metrics.csv", "Date,Step count", (f"{day:%F},{STEPS}" for day in days))
    points = [
        {"fitValue": [{"value": {"intVal": 4}}], "dataTypeName": "com.google.sleep.segment"}
        | {"startTimeNanos": _ms(day, at) * 10**6, "endTimeNanos": _ms(day, at + 10) * 10**6}
        for day, at in _stages(days)
    ]
    for kind in ("raw", "derived"):
        _json(
            folder / f"{kind}.json",
            {"Data Source": f"{kind}:com.google.sleep.segment:app", "Data Points": points},
        )
    for day in days:
        session = {
            "fitnessActivity": "sleep",
            "startTime": day.isoformat(),
            "endTime": _at(day, SLEEP).isoformat(),
        }
        _json(folder / f"{day:%F}T00_00_00+00_00_SLEEP.json", session)
        quarters = (f"{at // 60:02}:{at % 60:02}:00.000+00:00,17.7,0" for at in range(0, 1440, 15))
        _csv(folder / f"{day:%F}.csv", "Start time,Calories (kcal),Step count", quarters)
    return STEPS, SLEEP, None


def _daily(values, **files):
    """A writer of CSV files, each given as its header and the pattern of a day's rows."""

    def write(folder, days):
        for name, (header, row) in files.items():
            rows = (row.format(date=f"{day:%F}", unix=_ms(day) // 1000) for day in days)
            _csv(folder / f"{name}.csv", header, rows)
        return values

    return write


_NIGHT = "{date} 00:00:00,{date} 07:00:00"
_REPORT = 'daily_report,{},{{unix}},"{{{{""{}"":{}}}}}"'

# Each writes an export into a folder, and returns every day's steps, sleep and resting heart rate.
WRITERS = {
    "health-connect": _health_connect,
    "takeout": _takeout,
    "samsung": _samsung,
    "garmin": garmin_json,
    "garmin-fit": garmin_fit,
    "google-fit": _google_fit,
    "oura": _daily(
        (STEPS, SLEEP, RATE),
        trends=(
            "date,Steps,Total Sleep Duration,Lowest Resting Heart Rate",
            f"{{date}},{STEPS},{60 * SLEEP},{RATE}",
        ),
    ),
    "whoop": _daily(
        (None, SLEEP, RATE),
        cycles=(
            "Sleep onset,Wake onset,Asleep duration (min),Resting heart rate (bpm)",
            f"{_NIGHT},{SLEEP},{RATE}",
        ),
    ),
    "withings": _daily(
        (STEPS, SLEEP, None),
        aggregates_steps=("date,value", f"{{date}},{STEPS}"),
        sleep=("from,to,light (s),deep (s)", f"{_NIGHT},{60 * SLEEP - 60},60"),
    ),
    "zepp": _daily(
        (STEPS, SLEEP, None),
        activity=("date,steps,runDistance", f"{{date}},{STEPS},0"),
        sleep=("date,deepSleepTime,shallowSleepTime", f"{{date}},60,{SLEEP - 60}"),
    ),
    "mi-fitness": _daily(
        (STEPS, SLEEP, None),
        steps=("Tag,Key,Time,Value", _REPORT.format("steps", "steps", STEPS)),
        sleep=("Tag,Key,Time,Value", _REPORT.format("sleep", "total_duration", SLEEP)),
    ),
    "plain": _daily(
        (STEPS, SLEEP, RATE),
        days=("date,steps,sleep_minutes,resting_heart_rate", f"{{date}},{STEPS},{SLEEP},{RATE}"),
    ),
}
