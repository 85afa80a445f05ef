"""Android's Health Connect: an SQLite database to which many apps write, with times in Unix milliseconds."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from veilband.errors import DataError
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_STEPS
from veilband.sources.exports.files import File, cut_short
from veilband.sources.exports.records import Records
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Rank
from veilband.sources.exports.times import DAY, offset_at

_STEPS, _RATES = "steps_record_table", "resting_heart_rate_record_table"
_SESSIONS, _STAGES = "sleep_session_record_table", "sleep_stages_table"
_DEVICES = "device_info_table"
_RANKS = {1: Rank.WATCH, 2: Rank.PHONE}
_ASLEEP, _AWAKE = (2, 4, 5, 6), (1, 3, 7)
_ROWS_AT_A_TIME = 50_000
_LAST_MILLISECOND = 2**32 * 1000


def read(file: File, records: Records) -> bool:
    if not file.start.startswith(b"SQLite format 3\0"):
        return False
    # SQLite cannot read from inside an archive.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.db")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.stream, copy)
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
                database = _Database(file.name, connection)
                if database.tables.keys().isdisjoint((_STEPS, _SESSIONS, _RATES)):
                    return False
                _add_all(database, records)
        except (sqlite3.Error, UnicodeError) as error:
            raise cut_short(file.name, ascii(str(error))[1:-1]) from None
    return True


class _Database:
    """Someone else's database, of which only stored numbers are read."""

    def __init__(self, name: str, connection: sqlite3.Connection) -> None:
        self._name, self._connection = name, connection
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("PRAGMA cell_size_check = ON")
        stored = "SELECT lower(name), sql LIKE 'CREATE TABLE %' FROM sqlite_master WHERE type != 'trigger'"
        self.tables: dict[str, bool] = dict(connection.execute(stored))

    def rows(self, table: str, times: tuple[str, ...], *numbers: str) -> Iterator[tuple[int, ...]]:
        """Times in Unix seconds, then whole numbers, with -1 for none. A table that is absent has no rows."""
        if table not in self.tables:
            return iter(())
        # Reading a view, a virtual table or a generated column would run the file's own SQL.
        if not self.tables[table] or any(
            hidden for *_, hidden in self._connection.execute(f"PRAGMA table_xinfo({table})")
        ):
            raise DataError(
                f"In {self._name}, {table} is computed, which Health Connect never does. Export it again."
            )
        columns = [f"CAST({name} AS INTEGER) / 1000" for name in times]
        columns += [f"ifnull(CAST({name} AS INTEGER), -1)" for name in numbers]
        dated = " AND ".join(
            ["1", *(f"CAST({name} AS INTEGER) BETWEEN 1 AND {_LAST_MILLISECOND}" for name in times)]
        )
        return self._connection.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE {dated}")


def _add_all(database: _Database, records: Records) -> None:
    ranks = {
        row: _RANKS.get(kind, Rank.OTHER)
        for row, kind in database.rows(_DEVICES, (), "row_id", "device_type")
    }

    def source(app: int, device: int) -> tuple[str, Rank]:
        return f"{app} {device}", ranks.get(device, Rank.OTHER)

    def offset(seconds: int) -> int:
        return seconds if seconds != -1 and abs(seconds) < DAY else UNKNOWN_OFFSET

    span, origin = ("start_time", "end_time"), ("app_info_id", "device_info_id")
    walks = (
        (start, end, offset(ahead), count * (0 <= count <= MOST_STEPS), records.steps.source(*source(*whose)))
        for start, end, ahead, count, *whose in database.rows(
            _STEPS, span, "start_zone_offset", "count", *origin
        )
    )
    while batch := list(islice(walks, _ROWS_AT_A_TIME)):
        starts, ends, offsets, counts, sources = np.array(batch, np.int64).T
        records.add_walks(starts, ends, offsets, counts.astype(np.float64), sources)
    records.heart_rates.add_rows(
        (time, time, offset(ahead), rate * (0 <= rate <= MOST_HEART_RATE), "", Rank.OTHER)
        for time, ahead, rate in database.rows(_RATES, ("time",), "zone_offset", "beats_per_minute")
    )
    sessions = {}
    for start, end, row, ahead, *whose in database.rows(
        _SESSIONS, span, "row_id", "end_zone_offset", *origin
    ):
        sessions[row] = offset(ahead), *source(*whose)
        known = offset(ahead) != UNKNOWN_OFFSET
        records.add_night(start, end, ahead if known else offset_at(end, records.choices.zone))
    records.sleep_stages.add_rows(
        (start, end, sessions[row][0], stage in _ASLEEP, sessions[row][1], sessions[row][2])
        for start, end, row, stage in database.rows(
            _STAGES, ("stage_start_time", "stage_end_time"), "parent_key", "stage_type"
        )
        if row in sessions and stage in _ASLEEP + _AWAKE
    )
