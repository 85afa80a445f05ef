"""Apple Health's export: one XML document, whose name depends on the phone's language."""

import re
from contextlib import suppress
from functools import lru_cache

import numpy as np

from veilband.sources.exports import cells
from veilband.sources.exports.days import MOST_HEART_RATE, MOST_STEPS
from veilband.sources.exports.files import File
from veilband.sources.exports.records import Records
from veilband.sources.exports.timeline import Floats, Integers, Rank, Timeline
from veilband.sources.exports.times import DAY, date_of, offset_at, parse_time, seconds, settle_order
from veilband.sources.exports.vendors.apple_xml import Record, is_health_data, read_records

_STEPS = "HKQuantityTypeIdentifierStepCount"
_SLEEP = "HKCategoryTypeIdentifierSleepAnalysis"
_RESTING_HEART_RATE = "HKQuantityTypeIdentifierRestingHeartRate"

# Some apps write a day's total as one record, which is not spread evenly over its hours.
_DAY_TOTAL = 12 * 3600
_STAMP = np.dtype([("local", "S19"), ("gap", "S1"), ("sign", "S1"), ("digits", "u1", 4)])
_EXPORT_DATE = re.compile(r"""<ExportDate\s+value\s*=\s*["']([^"']+)""")
_HARDWARE = re.compile(r"hardware:([A-Za-z]+[\d,]*\d)")
_MODEL = re.compile(r"model:([^,>]*)")


def read(file: File, records: Records) -> bool:
    if not is_health_data(file):
        return False
    if stamp := _EXPORT_DATE.search(file.head):
        file.stated_date = cells.parse_column(
            [stamp[1]], lambda text: parse_time(text, "day-first"), lambda _: f"{file.name}, ExportDate"
        )[0].date()
    adders = {_STEPS: _add_steps, _SLEEP: _add_sleep, _RESTING_HEART_RATE: _add_heart_rates}
    for kind, run in read_records(file, list(adders)):
        adders[kind](file, run, records)
    return True


def _add_steps(file: File, run: list[Record], records: Records) -> None:
    (start, end), (offset, _) = _spans(file, run, records)
    steps = _amounts(file, run, MOST_STEPS)
    source = _sources(run, records.steps)
    total = end - start >= _DAY_TOTAL
    for row in np.flatnonzero(total & (end - start < 2 * DAY)).tolist():
        middle = int(start[row] + end[row]) // 2 + int(offset[row])
        records.add_running_total(
            date_of(middle // DAY), float(steps[row]), int(source[row]), int(start[row])
        )
    # A record that runs backwards still says when its steps were taken.
    end = np.maximum(start, end)
    records.steps.add(start[~total], end[~total], offset[~total], steps[~total], source[~total])


def _add_sleep(file: File, run: list[Record], records: Records) -> None:
    (start, end), (_, offset) = _spans(file, run, records)
    values = [record.get("value", "") for record in run]
    asleep = np.array(["Asleep" in value or value in ("1", "3", "4", "5") for value in values])
    awake = np.array(["Awake" in value or value == "2" for value in values])
    source = np.where(asleep | awake, _sources(run, records.sleep), records.sleep.source(rank=Rank.IN_BED))
    records.sleep.add(start, end, offset, asleep, source)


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
    """Unix times, and the offsets from UTC that they were written with: a row of starts and one of ends."""
    texts = [record.get("startDate", "") for record in run]
    texts += [record.get("endDate") or start for record, start in zip(run, texts, strict=True)]
    local, offset = _usual_stamps(texts) or _other_stamps(file, texts, _place(file, run * 2), records)
    return (local - offset).reshape(2, -1), offset.reshape(2, -1)


def _usual_stamps(texts: list[str]) -> tuple[Integers, Integers] | None:
    """Local seconds and offsets, if all are spelled like 2024-03-01 08:00:00 +0100."""
    with suppress(ValueError):
        stamps = np.frombuffer("".join(texts).encode(), _STAMP)
        digits = stamps["digits"] - ord("0")
        west = stamps["sign"] == b"-"
        shaped = (stamps["gap"] == b" ") & (west | (stamps["sign"] == b"+"))
        if len(stamps) == len(texts) and shaped.all() and (digits <= (1, 9, 5, 9)).all():
            offset = digits @ np.array([36_000, 3600, 600, 60])
            return stamps["local"].astype("M8[s]").astype(np.int64), np.where(west, -offset, offset)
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
    return lambda row: f"{file.name}, the {run[row]['type']} record that starts {run[row].get('startDate')}"
