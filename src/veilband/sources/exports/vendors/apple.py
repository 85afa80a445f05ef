"""Apple Health's export: one XML document, whose name depends on the phone's language."""

import datetime as dt
import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_STEPS
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Floats, Integers, Rank, Timeline
from veilband.sources.exports.times import DAY, offset_at, parse_time, seconds, settle_order
from veilband.sources.exports.vendors.apple_xml import ZONE, Record, is_health_data, read_records

_STEPS = "HKQuantityTypeIdentifierStepCount"
_SLEEP = "HKCategoryTypeIdentifierSleepAnalysis"
_RESTING_HEART_RATE = "HKQuantityTypeIdentifierRestingHeartRate"

_STAMP = np.dtype([("local", "S19"), ("gap", "S1"), ("sign", "S1"), ("digits", "u1", 4)])
_EXPORT_DATE = re.compile(r"""<ExportDate\s+value\s*=\s*["']([^"']+)""")
_HARDWARE = re.compile(r"hardware:([A-Za-z]+[\d,]*\d)")
_MODEL = re.compile(r"model:([^,>]*)")


def read(file: File, records: Records) -> bool:
    if not is_health_data(file):
        return False
    if stamp := _EXPORT_DATE.search(file.head):
        [file.exported_at] = cells.times([stamp[1]], "day-first", lambda _: f"{file.name}, ExportDate")
    adders = {_STEPS: _add_steps, _SLEEP: _add_sleep, _RESTING_HEART_RATE: _add_heart_rates}
    named_zones: dict[int, dt.tzinfo] = {}
    for kind, run in read_records(file, [*adders, ZONE]):
        if kind == ZONE:
            (start, _), _ = _spans(file, run, records)
            zones = (_place_zone(record.get(ZONE, "")) for record in run)
            named_zones |= {time: zone for time, zone in zip(start.tolist(), zones, strict=True) if zone}
        else:
            adders[kind](file, run, records)
    if file.exported_at and file.exported_at.tzinfo and not records.choices.zone:
        records.zones |= named_zones
        records.usual_zone = _home_zone(file.exported_at, Counter(named_zones.values()))
    return True


def _home_zone(exported_at: dt.datetime, named: Counter[dt.tzinfo]) -> dt.tzinfo | None:
    """The export's usual zone or else this machine's, if it was made there. Failing both, its own offset."""
    for zone in [*(zone for zone, _ in named.most_common(1)), None]:
        if exported_at.astimezone(zone).utcoffset() == exported_at.utcoffset():
            return zone
    return exported_at.tzinfo


@lru_cache(maxsize=1000)
def _place_zone(name: str) -> dt.tzinfo | None:
    """Some apps write UTC wherever the wearer is, so only the name of a place counts."""
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        return ZoneInfo(name) if "/" in name and not name.startswith("Etc/") else None
    return None


def _add_steps(file: File, run: list[Record], records: Records) -> None:
    (start, end), (offset, _) = _spans(file, run, records)
    records.add_walks(start, end, offset, _amounts(file, run, MOST_STEPS), _sources(run, records.steps))


def _add_sleep(file: File, run: list[Record], records: Records) -> None:
    (start, end), (_, offset) = _spans(file, run, records)
    values = [record.get("value", "") for record in run]
    asleep = np.array(["Asleep" in value or value in ("1", "3", "4", "5") for value in values])
    awake = np.array(["Awake" in value or value == "2" for value in values])
    stages = records.sleep_stages
    source = np.where(asleep | awake, _sources(run, stages), stages.source(rank=Rank.IN_BED))
    stages.add(start, end, offset, asleep, source)


def _add_heart_rates(file: File, run: list[Record], records: Records) -> None:
    # A day's record may begin a few minutes before midnight.
    (start, end), (offset, _) = _spans(file, run, records)
    middle = np.where(abs(end - start) < 2 * DAY, (start + end) // 2, start)
    rates = _amounts(file, run, MOST_HEART_RATE)
    records.heart_rates.add(middle, middle, offset, rates, records.heart_rates.source())


def _sources(run: list[Record], timeline: Timeline) -> Integers:
    # A device string opens with a memory address, which differs from record to record.
    keys = [(record.get("sourceName", ""), record.get("device", "").partition(",")[2]) for record in run]
    numbers = {key: timeline.source(*_identify(*key)) for key in dict.fromkeys(keys)}
    return np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))


@lru_cache(maxsize=1000)
def _identify(name: str, device: str) -> tuple[str, Rank]:
    """A source's identity, which outlives software updates, and its rank. Wearers rename their devices."""
    hardware = _HARDWARE.search(device) or _MODEL.search(device)
    identity = f"{name} {hardware[1] if hardware else ''}"
    for text in (device.casefold(), name.casefold()):
        if "watch" in text:
            return identity, Rank.WATCH
        if re.search(r"phone|ipod|ipad", text):
            return identity, Rank.PHONE
    return identity, Rank.OTHER


def _amounts(file: File, run: list[Record], most: float) -> Floats:
    texts = [record.get("value", "") for record in run]
    try:
        known = {text: float(text) for text in set(texts)}
        numbers = np.fromiter(map(known.__getitem__, texts), np.float64, len(texts))
    except ValueError:
        numbers = np.array(cells.amounts(texts, most, _place(file, run)), np.float64)
    return np.where((numbers >= 0) & (numbers <= most), numbers, 0)


def _spans(file: File, run: list[Record], records: Records) -> tuple[Integers, Integers]:
    """Unix times, and the wearer's offsets from UTC: a row of starts and one of ends."""
    texts = [record.get("startDate", "") for record in run]
    texts += [record.get("endDate") or start for record, start in zip(run, texts, strict=True)]
    local, offset = _usual_stamps(texts) or _other_stamps(file, texts, _place(file, run * 2), records)
    times, offset = (local - offset).reshape(2, -1), offset.reshape(2, -1)
    # Apple writes every time with the offset of the moment of export, wherever and whenever it was.
    if file.exported_at and (written := file.exported_at.utcoffset()) is not None:
        offset[offset == written.total_seconds()] = UNKNOWN_OFFSET
    for row, record in enumerate(run):
        if ZONE in record and (zone := _place_zone(record[ZONE])):
            offset[:, row] = [offset_at(time, zone) for time in times[:, row].tolist()]
    return times, offset


def _usual_stamps(texts: list[str]) -> tuple[Integers, Integers] | None:
    """Local seconds and offsets, if all are spelled like 2024-03-01 08:00:00 +0100."""
    with suppress(ValueError):
        stamps = np.frombuffer("".join(texts).encode(), _STAMP)
        digits = stamps["digits"] - ord("0")
        west = stamps["sign"] == b"-"
        shaped = (stamps["gap"] == b" ") & (west | (stamps["sign"] == b"+"))
        if len(stamps) == len(texts) and shaped.all() and (digits <= (1, 9, 5, 9)).all():
            offset = digits @ np.array([36_000, 3600, 600, 60])
            local = stamps["local"].astype("M8[s]").astype(np.int64)
            return local.clip(DAY, 2**33), np.where(west, -offset, offset)
    return None


def _other_stamps(
    file: File, texts: list[str], place: cells.Place, records: Records
) -> tuple[Integers, Integers]:
    order = settle_order(texts, records.choices.date_order, None, file.name)
    times = cells.parse_column(texts, lambda text: parse_time(text, order), place)
    local = [seconds(time.replace(tzinfo=None)) for time in times]
    offset = [
        clock - seconds(time) if time.tzinfo else offset_at(clock, records.choices.zone)
        for time, clock in zip(times, local, strict=True)
    ]
    return np.array(local, np.int64), np.array(offset, np.int64)


def _place(file: File, run: list[Record]) -> cells.Place:
    return lambda row: (
        f"{file.name}, the {run[row].get('type', 'workout')} record that starts {run[row].get('startDate')}"
    )
