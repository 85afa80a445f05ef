"""Google Fit's archive from Takeout: a CSV of days in the wearer's language, and sleep as JSON."""

import datetime as dt
import re

import msgspec

from veilband.sources.exports.csv_tables import read_csv
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.tables import PLAIN_NAMES, Layout, load_json
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Rank
from veilband.sources.exports.times import DAY, find_zone, offset_at, seconds

LAYOUTS = (
    Layout(
        date="Date|Datum|Fecha|Data|Dato|Päivämäärä|Tarih|Дата|日付|날짜|日期",
        steps="Step count|Schrittzahl|Nombre de pas|Recuento de pasos|Número de pasos|Conteggio passi"
        "|Numero di passi|Contagem de passos|Aantal stappen|Stappentelling|Liczba kroków|Počet kroků"
        "|Antal steg|Antal skridt|Antall skritt|Askelmäärä|Adım sayısı|Число шагов|Количество шагов"  # noqa: RUF001
        "|歩数|걸음 수|步数|步數",
        without=(*PLAIN_NAMES, "id", "person", "participant", "time"),
    ),
)

# In any language the date comes first, and the steps, which have no unit, follow the speeds.
_ANY_LANGUAGE = re.compile(r"([\w ]+),[^\n]*\(kcal\)[^\n]*\(m/s\),([\w ]+)(?:,[^\n]*)?\r?\n\d{4}-\d\d-\d\d,")
_SEGMENTS = re.compile(r'"Data Source"\s*:\s*"(raw|derived):com\.google\.sleep\.segment:([^:"]*)')
_SESSION = re.compile(r'"fitnessActivity"\s*:\s*"sleep"')
# A session's name has its local time, as in 2027-03-01T23_30_00+02_00_SLEEP.json.
_OFFSET_IN_NAME = re.compile(r"T\d\d_\d\d_[\d.]+([+-][01]\d)_([0-5]\d)_")
_ASLEEP, _AWAKE = (2, 4, 5, 6), (1, 3)
# Ten years of stages take about 50 MB.
_MOST_MEGABYTES = 100
_LAST_NANOSECOND = 2**32 * 10**9


class _Value(msgspec.Struct, rename="camel"):
    int_val: int = 0


class _Field(msgspec.Struct):
    value: _Value


class _Point(msgspec.Struct, rename="camel"):
    fit_value: tuple[_Field]
    start: int = msgspec.field(name="startTimeNanos")
    end: int = msgspec.field(name="endTimeNanos")


class _Points(msgspec.Struct):
    points: list[_Point] = msgspec.field(name="Data Points", default=[])


class _Session(msgspec.Struct, rename="camel"):
    fitness_activity: str
    start_time: dt.datetime
    end_time: dt.datetime
    segment: list["_Session"] = []


def read(file: File, records: Records) -> bool:
    if not file.head.lstrip().startswith("{"):
        names = _ANY_LANGUAGE.match(file.head[:4000])
        return bool(names and read_csv(file, (*LAYOUTS, Layout(date=names[1], steps=names[2])), records))
    if source := _SEGMENTS.search(file.head):
        # Google derives one stream from the apps' raw ones, so it counts first.
        rank = Rank.WATCH if source[1] == "derived" else Rank.OTHER
        points = load_json(file, _Points, _MOST_MEGABYTES).points
        stages = ((one.start, one.end, one.fit_value[0].value.int_val) for one in points)
        records.sleep_stages.add_rows(
            (start // 10**9, end // 10**9, UNKNOWN_OFFSET, stage in _ASLEEP, source[2], rank)
            for start, end, stage in stages
            if stage in _ASLEEP + _AWAKE and 0 < start <= end < _LAST_NANOSECOND
        )
    elif _SESSION.search(file.head):
        _add_session(file, load_json(file, _Session), records)
    else:
        return False
    return True


def _add_session(file: File, session: _Session, records: Records) -> None:
    start, end = seconds(session.start_time), seconds(session.end_time)
    if session.fitness_activity != "sleep" or not 0 < start < end <= min(start + DAY, 2**32):
        return
    zone = records.choices.zone
    if (named := _OFFSET_IN_NAME.search(file.base_name)) and (zone := find_zone(named[1] + named[2])):
        records.zones[start] = zone
    records.add_night(start, end, offset_at(end, zone))
    stages = ((part.start_time, part.end_time, part.fitness_activity) for part in session.segment)
    records.sleep_stages.add_rows(
        (seconds(first), seconds(last), UNKNOWN_OFFSET, kind != "sleep.awake", "", Rank.PHONE)
        for first, last, kind in stages
        if kind.startswith("sleep.")
    )
