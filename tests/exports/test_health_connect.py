import random
import sqlite3
from contextlib import closing, suppress

import pytest

from benchmarks.export_formats import health_connect_database
from tests.exports.made_up import days
from veilband.errors import DataError

WATCH, PHONE = 1, 2
NOON = 1_709_294_400_000
HOUR = 3_600_000


def walk(device, start, end, steps, offset=0):
    return None, device, device, NOON + start * HOUR, offset, NOON + end * HOUR, offset, steps


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.db"


def write(path, *walks, script="", **tables):
    health_connect_database(
        path, device_info_table=[(1, WATCH), (2, PHONE)], steps_record_table=walks, **tables
    )
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def test_an_apps_total_for_the_day_is_not_added_to_the_walks(path):
    write(path, walk(WATCH, 0, 1, 3000), walk(PHONE, -12, 12, 3500))
    assert days(path) == {"2024-03-01": (3500, None, None)}


def test_without_an_offset_the_zone_serves_and_nonsense_is_no_value(path):
    write(path, walk(WATCH, 4, 5, 700, None), walk(WATCH, 5, 6, "x", None), walk(WATCH, 10**9, 10**9, 5))
    assert days(path, timezone="Asia/Tokyo") == {"2024-03-02": (700, None, None)}


@pytest.mark.parametrize(("stage", "minutes"), [(4, 30), (1, None), (0, 60)])
def test_a_session_is_asleep_throughout_only_if_no_stage_says_otherwise(path, stage, minutes):
    write(
        path,
        walk(WATCH, 3, 4, 10),
        sleep_session_record_table=[(1, 1, 1, NOON, 0, NOON + HOUR, 0)],
        sleep_stages_table=[(1, NOON, NOON + HOUR // 2, stage)],
    )
    assert days(path) == {"2024-03-01": (10, minutes, None)}


@pytest.mark.parametrize(
    "script",
    [
        "DROP TABLE sleep_stages_table; CREATE VIEW Sleep_Stages_Table AS "
        "WITH RECURSIVE n(parent_key) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n",
        "ALTER TABLE sleep_stages_table ADD COLUMN extra AS (zeroblob(1e9))",
    ],
    ids=["view", "generated column"],
)
def test_nothing_in_the_database_is_run(path, script):
    with pytest.raises(DataError, match="sleep_stages_table is computed"):
        days(write(path, walk(WATCH, 0, 1, 3000), script=script))


def test_the_database_is_left_as_it_was(path):
    content = write(path, walk(WATCH, 0, 1, 3000), script="PRAGMA journal_mode = WAL").read_bytes()
    assert days(path) == {"2024-03-01": (3000, None, None)}
    assert [file.read_bytes() for file in path.parent.iterdir()] == [content]


def test_another_database_is_named_for_what_it_is(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE notes(text)")
    with pytest.raises(DataError, match="is an SQLite database, and holds no steps"):
        days(path)


def test_damage_is_refused_in_plain_text(path):
    content = write(path, walk(WATCH, 0, 1, 3000)).read_bytes()
    path.write_bytes(content[:5000])
    with pytest.raises(DataError, match="damaged or cut short"):
        days(path)
    generator = random.Random(0)
    filled = [position for position, byte in enumerate(content) if byte]
    for position in generator.sample(filled, 200):
        path.write_bytes(content[:position] + bytes([generator.randrange(256)]) + content[position + 1 :])
        with suppress(DataError):
            assert len(days(path)) <= 1
