"""Start-up time as a ratio to importing NumPy, and how each command's cost grows with its input."""

import argparse
import datetime as dt
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import veilband as vb
from benchmarks.exports import write_apple_export
from benchmarks.measuring import measure
from tests.deployment import deployed
from veilband.cli.output import show_table

PART_ROWS = 1_000_000
REPEATS = 21
STUDY = """
name = "speed"
epsilon = 4
attributes = [
    { name = "steps", edges = [5000, 7500, 10000] },
    { name = "sleep_minutes", edges = [360, 420, 540] },
    { name = "resting_heart_rate", edges = [60, 70, 80] },
    { name = "smokes", categories = [0, 1] },
    { name = "gender", categories = ["female", "male"] },
    { name = "health", categories = ["poor", "fair", "good", "very good", "excellent"] },
]
"""


def simulated(rows):
    random = np.random.default_rng(0)
    columns = {
        "steps": random.integers(0, 20_000, rows),
        "sleep_minutes": random.integers(200, 600, rows),
        "resting_heart_rate": random.normal(68, 9, rows).round(2),
        "smokes": random.integers(0, 2, rows),
        "gender": random.choice(["female", "male"], rows),
        "health": random.choice(["poor", "fair", "good", "very good", "excellent"], rows),
    }
    with_gaps = {name: pa.array(values, mask=random.random(rows) < 0.1) for name, values in columns.items()}
    return pa.table({"id": np.arange(rows)} | with_gaps)


def write(path, rows):
    part = simulated(min(rows, PART_ROWS))
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, part.schema) as out:
        for start in range(0, rows, PART_ROWS):
            out.write_table(part.slice(0, rows - start))


def median_ms(work):
    times = []
    for number in range(REPEATS):
        start = time.perf_counter()
        work(number)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def start_up(home):
    """The three take turns, so that a slow moment of the machine falls on them alike."""
    commands = {
        "import numpy": ("-c", "import numpy"),
        "veilband --help": ("-m", "veilband", "--help"),
        "veilband device status": ("-m", "veilband", "device", "status", "--home", home),
    }
    runs = [[measure(*command).wall_seconds for command in commands.values()] for _ in range(REPEATS)]
    times = [statistics.median(column) for column in zip(*runs, strict=True)]
    for name, seconds in zip(commands, times, strict=True):
        yield {"command": name, "wall ms": 1000 * seconds, "ratio": seconds / times[0]}


def calls(folder, study_file):
    """Loading a study, and a device's report through real services, with its two durable commits."""
    wide = folder / "wide.toml"
    attributes = (f'{{ name = "a{at}", edges = {list(range(20))} }}' for at in range(60))
    wide.write_text(f'name = "wide"\nepsilon = 4\nattributes = [{", ".join(attributes)}]')
    today = dt.datetime.now().astimezone().date()
    rounds = {"every": "day", "start": today - dt.timedelta(REPEATS - 1), "end": today}
    rounds |= {"per_device": REPEATS, "grace_days": 2 * REPEATS}
    rows = []
    for file in (study_file, wide):
        study = vb.Study.load(file).changed(rounds=rounds)
        size, home = f"{len(study.attributes)} attributes", folder / f"home-{study.name}"
        with deployed(folder / study.name, study) as services:
            device = vb.Device.join(services.invite()[0], weight=1, home=home, cap=4 * REPEATS)

            def report(number, device=device):
                assert device.report({}, date=today - dt.timedelta(number)) == "sent"

            rows.append({"call": "Device.report", "input": size, "wall ms": median_ms(report)})
        loading = median_ms(lambda _, file=file: vb.Study.load(file))
        rows.append({"call": "Study.load", "input": size, "wall ms": loading})
    return rows


def growth(folder, study_file, row_counts):
    def cost(name, size, *arguments):
        found = measure("-m", "veilband", name, *arguments)
        return {"command": name, "input": size, "CPU seconds": found.cpu_seconds, "peak MB": found.peak_mb}

    for megabytes in (1, 100, 1000):
        write_apple_export(export := folder / "export.xml", megabytes)
        yield cost("read", f"Apple export, {megabytes:,} MB", export)
    for samples in (2000, 200_000, 2_000_000):
        yield cost("audit", f"{samples:,} samples", study_file, "--samples", samples)
    for kind in ("csv", "parquet"):
        for rows in row_counts:
            write(table := folder / f"cohort.{kind}", rows)
            yield cost("preview", f"{kind}, {rows:,} rows", study_file, table)
            yield cost("simulate", f"{kind}, {rows:,} rows", study_file, table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 200_000, 2_000_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (study_file := folder / "study.toml").write_text(STUDY)
        parts = (
            calls(folder, study_file),
            start_up(folder / "home-speed"),
            growth(folder, study_file, options.rows),
        )
        for rows in map(list, parts):
            show_table(rows, list(rows[0]))
            print()


if __name__ == "__main__":
    main()
