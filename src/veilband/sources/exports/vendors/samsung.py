"""Samsung Health's "Download personal data": one CSV file for each table, with times in UTC."""

from collections.abc import Iterator
from functools import partial

from veilband.sources.exports.days import MOST_STEPS
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import Layout, Table
from veilband.sources.exports.timeline import Rank, Row
from veilband.sources.exports.times import offset_at, seconds
from veilband.study.spelling import possible_numbers

_ALL_DEVICES = -2
_ASLEEP = (40002, 40003, 40004)
_LAST_STAGE = 50_000


def _add_day_totals(table: Table, records: Records) -> None:
    counts = table.amounts(table.layout.steps, MOST_STEPS)
    for date, steps, source in zip(table.dates("day_time"), counts, table.texts("source_type?"), strict=True):
        if _ALL_DEVICES in possible_numbers(source, set()):
            records.add_day("steps", date, steps)
        elif date:
            records.add_running_total(date, steps, device=None)


def _add_walks(table: Table, records: Records) -> None:
    records.steps.add_rows(_rows(table, records, table.amounts("count", MOST_STEPS)))


def _add_stages(table: Table, records: Records) -> None:
    # A session's times can differ from its stages' by hours, so they are matched by id as well.
    records.ids_with_stages.update(table.texts("sleep_id?"))
    asleep = [float(stage in _ASLEEP) for stage in table.amounts("stage", _LAST_STAGE)]
    records.sleep_stages.add_rows(_rows(table, records, asleep))


def _add_sessions(table: Table, records: Records) -> None:
    """A session's efficiency is the percentage of it spent asleep, or zero where nothing measured that."""
    pairs = zip(table.amounts("efficiency?", 100), table.amounts("original_efficiency?", 100), strict=True)
    percents = [edited or original or 100 for edited, original in pairs]
    for start, end, offset, percent, session, _ in _rows(table, records, percents, "datauuid?"):
        records.add_night(start, end, offset, percent, session)


def _rows(table: Table, records: Records, values: list[float], name: str = "deviceuuid?") -> Iterator[Row]:
    zones = table.zones("time_offset?", records.choices.zone)
    columns = table.times("start_time"), table.times("end_time"), zones, values, table.texts(name)
    for start, end, zone, value, source in zip(*columns, strict=True):
        if start and end:
            yield seconds(start), seconds(end), offset_at(seconds(end), zone), value, source, Rank.OTHER


_daily = partial(Layout, date="day_time", others=("source_type?",), read=_add_day_totals)
_timed = partial(Layout, start="start_time", end="end_time")
_ORIGIN = ("time_offset?", "deviceuuid?")

# Many of Samsung's tables share these columns, hence the marks.
LAYOUTS = (
    _daily(steps="count", mark=r"step_daily_trend|source.?type"),
    _daily(steps="step_count", mark=r"day_summary"),
    _timed(others=("count", *_ORIGIN), mark=r"pedometer_step_count|health\.step_count", read=_add_walks),
    _timed(others=("stage", "sleep_id?", *_ORIGIN), mark=r"sleep.?stage|sleep.?id", read=_add_stages),
    _timed(
        others=("efficiency?", "original_efficiency?", "datauuid?", *_ORIGIN),
        mark=r"samsung\.s?health\.sleep\b",
        read=_add_sessions,
    ),
)
