"""Time `veilband read` on generated exports.

python -m benchmarks.exports [--megabytes 1500] [--mix typical|shuffled|steps]
    Apple Health, beside a bare lxml pass over the same file
python -m benchmarks.exports --format all|NAME [--years 10]
    the other formats, at that length and at a fifth of it
python -m benchmarks.exports --garmin
    a year of FIT files, alone and beside the JSON of the same days
"""

import argparse
import datetime as dt
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks.export_formats import WRITERS, garmin_fit, garmin_json, midnights
from benchmarks.measuring import Cost, measure

MIXES = {
    "typical": "a tenth of the records are steps, and they come type by type, as Apple writes them",
    "shuffled": "the same records, with the types mixed",
    "steps": "every record is a step record, from a watch and a phone that overlap",
}

_DAYS = 3650
_RECORD_BYTES = 364
_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE HealthData [
<!ELEMENT HealthData ANY>
]>
<HealthData locale="en_GB">
 <ExportDate value="2026-01-15 09:00:00 +0100"/>
"""
_HARDWARE = {"Watch": "Watch6,1", "iPhone": "iPhone14,5"}
_BARE_PASS = """
import sys
from lxml import etree
for _, element in etree.iterparse(sys.argv[1], tag="Record"):
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]
"""


def write_apple_export(path: Path, megabytes: float, mix: str = "typical") -> dict[str, int]:
    """Write an export of about that size over at most ten years. Returns the right steps by ISO date."""
    records = int(megabytes * 10**6 / _RECORD_BYTES)
    day_count = max(min(records // 400, _DAYS), 1)
    dates = [str(dt.date(2016, 1, 1) + dt.timedelta(days=day)) for day in range(day_count)]
    walks = max(round(records / day_count / (1.9 if mix == "steps" else 19.9)), 1)
    generator = random.Random(0)
    truth = dict.fromkeys(dates, 0)

    def steps(date: str) -> Iterator[str]:
        for walk, (start, end) in enumerate(_slots(date, walks)):
            count = generator.randrange(1, 40)
            truth[date] += count
            # The watch is off for every tenth walk, which the phone then supplies.
            if walk % 10:
                yield _record("QuantityTypeIdentifierStepCount", "Watch", start, end, count)
            yield _record("QuantityTypeIdentifierStepCount", "iPhone", start, end, count + (walk % 10 > 0))

    def pulse(date: str) -> Iterator[str]:
        for start, _ in _slots(date, 18 * walks):
            yield _record(
                "QuantityTypeIdentifierHeartRate", "Watch", start, start, generator.randrange(50, 150)
            )

    def night(date: str) -> Iterator[str]:
        start, end, asleep = f"{date} 00:10:00", f"{date} 07:00:00", "HKCategoryValueSleepAnalysisAsleepCore"
        yield _record("CategoryTypeIdentifierSleepAnalysis", "Watch", start, end, asleep)
        yield _record("QuantityTypeIdentifierRestingHeartRate", "Watch", start, end, 61)

    kinds = [steps] if mix == "steps" else [pulse, steps, night]
    parts = [(kind, date) for kind in kinds for date in dates]
    if mix == "shuffled":
        generator.shuffle(parts)
    with path.open("w", encoding="utf-8") as file:
        file.write(_HEAD)
        for kind, date in parts:
            file.writelines(kind(date))
        file.write("</HealthData>\n")
    return truth


def _slots(date: str, count: int) -> Iterator[tuple[str, str]]:
    """Spans that follow one another from 07:00 to 23:00."""
    edges = [25_200 + 57_600 * slot // count for slot in range(count + 1)]
    stamps = [f"{date} {edge // 3600:02}:{edge // 60 % 60:02}:{edge % 60:02}" for edge in edges]
    return pairwise(stamps)


def _record(kind: str, device: str, start: str, end: str, value: object) -> str:
    return (
        f' <Record type="HK{kind}" sourceName="My {device}" sourceVersion="10.3" device="&lt;&lt;HKDevice: '
        f"0x28{hash(start) % 2**24:06x}&gt;, name:{device}, manufacturer:Apple Inc., model:{device}, "
        f'hardware:{_HARDWARE[device]}, software:10.3&gt;" unit="count" creationDate="{end} +0100" '
        f'startDate="{start} +0100" endDate="{end} +0100" value="{value}"/>\n'
    )


def compare(megabytes: float, mix: str) -> dict[str, float]:
    """The figures for one generated export, after checking that it is read right."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.xml")
        truth = write_apple_export(path, megabytes, mix)
        size = path.stat().st_size / 10**6
        _, bare, _, _ = measure("-c", _BARE_PASS, str(path))
        _, ours, peak, output = measure("-m", "veilband", "read", str(path), "--format", "json")
    if {day["date"]: day["steps"] for day in json.loads(output)["days"]} != truth:
        sys.exit("The steps were misread.")
    return {"megabytes": size, "lxml_seconds": bare, "seconds": ours, "ratio": ours / bare, "peak_mb": peak}


def read_checked(folder: Path, day_count: int, values: tuple[int | None, ...]) -> Cost:
    cost = measure("-m", "veilband", "read", str(folder), "--timezone", "UTC", "--format", "json")
    days = [tuple(day.values())[1:] for day in json.loads(cost.output)["days"]]
    if days != [values] * day_count:
        sys.exit(f"{folder} was misread.")
    return cost


def scale(name: str, years: float) -> str:
    """Time is proportional to size if five times the days take at most five times as long."""
    costs = []
    for day_count in (round(73 * years), round(365 * years)):
        with tempfile.TemporaryDirectory() as folder:
            costs.append(
                read_checked(Path(folder), day_count, WRITERS[name](Path(folder), midnights(day_count)))
            )
    short, long = costs
    growth = long.cpu_seconds / short.cpu_seconds
    return (
        f"{name}: {years:g} years in {long.cpu_seconds:.1f} CPU s, {growth:.1f}× "
        f"the time for a fifth of them, peak memory {long.peak_mb:.0f} MB"
    )


def garmin_year() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder, days = Path(name), midnights(365)
        alone = read_checked(folder, 365, garmin_fit(folder, days))
        both = read_checked(folder, 365, garmin_json(folder, days))
    return (
        f"A year of FIT files: {alone.cpu_seconds:.1f} CPU s alone (peak memory {alone.peak_mb:.0f} MB), and "
        f"{both.cpu_seconds:.1f} s beside the JSON, {both.cpu_seconds / alone.cpu_seconds:.2f}× as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=1500)
    parser.add_argument("--mix", choices=MIXES, action="append", help="default: each in turn")
    parser.add_argument("--format", choices=["all", *WRITERS])
    parser.add_argument("--years", type=float, default=10)
    parser.add_argument("--garmin", action="store_true")
    options = parser.parse_args()
    if options.garmin:
        print(garmin_year())
    for name in WRITERS:
        if options.format in (name, "all"):
            print(scale(name, options.years), flush=True)
    for mix in options.mix or (() if options.format or options.garmin else MIXES):
        figures = compare(options.megabytes, mix)
        print(f"{mix}: {MIXES[mix]}")
        print(
            "  {megabytes:.0f} MB in {seconds:.1f} CPU s, {ratio:.2f}× a bare lxml pass "
            "({lxml_seconds:.1f} s), peak memory {peak_mb:.0f} MB".format(**figures),
            flush=True,
        )


if __name__ == "__main__":
    main()
