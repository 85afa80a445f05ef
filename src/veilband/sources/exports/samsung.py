"""Samsung Health's "Download personal data": one CSV file for each table, with times in UTC."""

import datetime as dt
import re
from collections.abc import Iterator
from typing import NamedTuple

from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_STEPS
from veilband.sources.exports.diary import Diary, SleepLog
from veilband.sources.exports.files import File
from veilband.sources.exports.sheets import Layout, Table, holds, read_tables
from veilband.sources.exports.timeline import Timeline
from veilband.sources.exports.times import DAY, date_of, find_zone, offset_at, seconds
from veilband.sources.numbers import readings

_SPAN = ("start_time", "end_time")
_TREND = Layout(("day_time",), ("count",), ("source_type",))
_SUMMARY = Layout(("day_time",), ("step_count",))
_WALKS = Layout(_SPAN, ("count",), ("time_offset", "deviceuuid"))
_STAGES = Layout(_SPAN, ("stage",), ("time_offset", "deviceuuid"))
_SESSIONS = Layout(_SPAN, (), ("time_offset", "efficiency"))
# Many tables share these columns, so the file's name, title or header must also show one of these.
_MARKS = {
    _TREND: r"step_daily_trend|source.?type",
    _SUMMARY: r"day_summary",
    _WALKS: r"pedometer_step_count|health\.step_count",
    _STAGES: r"sleep.?stage|sleep.?id",
    _SESSIONS: r"samsung\.s?health\.sleep\b",
}

_ALL_DEVICES = -2
_ASLEEP = (40002, 40003, 40004)
_LAST_STAGE = 50_000


class _Span(NamedTuple):
    start: int
    end: int
    offset: int
    device: str
    value: float


def read(file: File, diary: Diary) -> bool:
    top = f"{file.base_name}\n{file.head[:4000]}".casefold()
    layouts = [layout for layout, mark in _MARKS.items() if re.search(mark, top)]
    if not layouts or not holds(file, layouts):
        return False
    for table in read_tables(file, layouts, diary.choices.date_order):
        if table.layout is _WALKS:
            _add(diary.steps, list(_spans(table, table.amounts("count", MOST_STEPS), diary)))
        elif table.layout is _STAGES:
            asleep = [float(stage in _ASLEEP) for stage in table.amounts("stage", _LAST_STAGE)]
            spans = _spans(table, asleep, diary)
            _add(diary.sleep, [span._replace(value=span.value * (span.end - span.start)) for span in spans])
        elif table.layout is _SESSIONS:
            _add_sessions(table, diary)
        else:
            _add_day_totals(table, diary)
    return True


def _add_day_totals(table: Table, diary: Diary) -> None:
    counts = table.amounts(table.layout.needed[0], MOST_STEPS)
    for time, steps, source in zip(table.times("day_time"), counts, table.texts("source_type"), strict=True):
        if time is None:
            continue
        # As a number it is a midnight that only labels the day: UTC's, or in older exports the wearer's.
        date = date_of(round(seconds(time) / DAY)) if time.tzinfo is dt.UTC else time.date()
        if _ALL_DEVICES in readings(source).values():
            diary.state("steps", date, steps)
        else:
            diary.count_steps(date, steps, device=None)


def _add_sessions(table: Table, diary: Diary) -> None:
    """A session's efficiency is the percentage of it spent asleep, or zero where nothing measured that."""
    for start, end, offset, _, efficiency in _spans(table, table.amounts("efficiency", 100), diary):
        if 0 < end - start <= DAY:
            minutes = (end - start) / 60 * (efficiency or 100) / 100
            diary.sleep_logs.append(SleepLog(start, end, minutes, date_of((end + offset) // DAY)))


def _spans(table: Table, values: list[float], diary: Diary) -> Iterator[_Span]:
    zones = cells.parse_column(
        table.texts("time_offset"),
        lambda text: diary.choices.zone if cells.is_placeholder(text) else find_zone(text),
        table.place("time_offset"),
    )
    starts, ends = map(table.times, _SPAN)
    for start, end, zone, device, value in zip(
        starts, ends, zones, table.texts("deviceuuid"), values, strict=True
    ):
        if start and end:
            yield _Span(seconds(start), seconds(end), offset_at(seconds(end), zone), device, value)


def _add(timeline: Timeline, spans: list[_Span]) -> None:
    if spans:
        start, end, offset, devices, values = zip(*spans, strict=True)
        timeline.add(start, end, offset, values, [timeline.source(device) for device in devices])
