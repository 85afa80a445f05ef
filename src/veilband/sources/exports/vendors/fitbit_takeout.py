"""Fitbit's archive from Google Takeout: JSON and newer CSV series, among thousands of other files."""

import re
from contextlib import suppress
from functools import partial

from veilband.errors import DataError
from veilband.sources import delimited
from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_SLEEP_MINUTES, MOST_STEPS
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.sleep import SleepLog
from veilband.sources.exports.tables import Layout, Table, load_json, read_entries
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Rank
from veilband.sources.exports.times import (
    DAY,
    date_of,
    find_zone,
    offset_at,
    parse_time,
    seconds,
    settle_order,
)

_OWN_NAME = re.compile(r"(steps|sleep|resting_heart_rate)-\d{4}-\d\d-\d\d.*\.json", re.IGNORECASE)
# Distance, calories and other series have the very shape of steps, so only the name can tell.
_STEPS_NAME = re.compile(r"\bsteps[-_ ]?([\d.(]|$)", re.IGNORECASE)
_PHONE = re.compile(r"phone|mobile|\bapp\b|health (connect|kit)", re.IGNORECASE)

_SLEEP = Layout(
    date="dateOfSleep", start="startTime", end="endTime", sleep=("minutesAsleep",), usual_order="month-first"
)
_HEART_RATES = Layout(date="dateTime", heart_rate="value", usual_order="month-first")


def read(file: File, records: Records) -> bool:
    if re.match(r"(?=.*timezone).*stride_length_walking", file.head[:4000]):
        # The profile is only a hint: without it, the machine's zone serves.
        with suppress(DataError):
            header, *rows = delimited.read_rows(file.stream, file.name, ["timezone"])
            (at,) = delimited.find_columns(header.cells, file.name, ["timezone"]).values()
            for row in rows:
                records.usual_zone = find_zone(delimited.fitted(row, header, file.name)[at].strip())
        return True
    kind = _kind(file)
    if kind == "steps":
        _add_json_steps(file, records)
    elif kind:
        read_entries(file, _SLEEP if kind == "sleep" else _HEART_RATES, records, load_json(file))
    return kind is not None


def _kind(file: File) -> str | None:
    head = file.head[:4000].lstrip()
    if head.startswith("["):
        if '"dateOfSleep"' in head or '"minutesAsleep"' in head:
            return "sleep"
        if '"dateTime"' in head and re.search(r'"value"\s*:\s*\{[^{}]*"error"', head):
            return "resting_heart_rate"
        if '"dateTime"' in head and _STEPS_NAME.search(file.base_name):
            return "steps"
    named = _OWN_NAME.fullmatch(file.base_name)
    return named[1].lower() if named else None


def _add_json_steps(file: File, records: Records) -> None:
    """Steps by the minute, stamped in UTC. Fitbit has merged the devices, so these count before the CSV's."""
    entries = load_json(file)
    stamps, counts = ([str(entry.get(key)) for entry in entries] for key in ("dateTime", "value"))
    steps = cells.amounts(counts, MOST_STEPS, lambda row: f"{file.name}, entry {row + 1}, value")
    starts = _instants(file, stamps, records)
    source = records.steps.source(rank=Rank.WATCH)
    records.steps.add(starts, [start + 60 for start in starts], UNKNOWN_OFFSET, steps, source)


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


def _add_csv_steps(table: Table, records: Records) -> None:
    """A tracker's row is a minute. A phone's may start within one, and is taken to end with it."""
    sources = table.texts("data source")
    ranks = {source: Rank.PHONE if _PHONE.search(source) else Rank.OTHER for source in set(sources)}
    times, counts = table.times("timestamp"), table.amounts("steps", MOST_STEPS)
    starts = [seconds(time.replace(microsecond=0)) if time else None for time in times]
    records.steps.add_rows(
        (start, start // 60 * 60 + 60, UNKNOWN_OFFSET, steps, source, ranks[source])
        for start, steps, source in zip(starts, counts, sources, strict=True)
        if start is not None
    )


def _add_csv_rates(table: Table, records: Records) -> None:
    """The stamp is a midnight in UTC that only labels the day, in whatever zone it was saved again."""
    for time, rate in zip(
        table.times("timestamp"), table.amounts("beats per minute", MOST_HEART_RATE), strict=True
    ):
        records.add_day("resting_heart_rate", time and date_of(seconds(time) // DAY), rate)


def _add_csv_sleeps(table: Table, records: Records) -> None:
    """A night is listed in UTC for each version of the algorithm. Keep it in local time, as the JSON does."""
    columns = (
        table.times("sleep_start"),
        table.times("sleep_end"),
        table.zones("end_utc_offset?", records.choices.zone),
        table.amounts("minutes_asleep", MOST_SLEEP_MINUTES),
        table.texts("algorithm_version?"),
    )
    for start, end, zone, minutes, algorithm in zip(*columns, strict=True):
        if start and end:
            offset = offset_at(seconds(end), zone)
            waking = seconds(end) + offset
            # The JSON's own log comes first, and then the newest version.
            version = re.search(r"\d\d?$", algorithm)
            precedence = 100 - int(version[0] if version else 0)
            log = SleepLog(seconds(start) + offset, waking, minutes, date_of(waking // DAY), precedence)
            records.sleep_logs.append(log)


_csv_steps = partial(Layout, date="timestamp", steps="steps", read=_add_csv_steps)

LAYOUTS = (
    # The live pace of a workout repeats its steps by the second.
    _csv_steps(others=("data source",), without=("distance millimeters",)),
    _csv_steps(mark=r"^steps_\d{4}-"),
    # All other heart rates have the same columns.
    Layout(date="timestamp", heart_rate="beats per minute", mark=r"resting.heart.rate", read=_add_csv_rates),
    Layout(
        start="sleep_start",
        end="sleep_end",
        others=("minutes_asleep", "end_utc_offset?", "algorithm_version?"),
        read=_add_csv_sleeps,
    ),
)
