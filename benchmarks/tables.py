"""Time `veilband preview` on CSV and Parquet files of growing size, beside pandas reading the same file.

python benchmarks/tables.py [--rows 20000 200000 2000000 50000000]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

PART_ROWS = 1_000_000
MOST_ROWS_FOR_PANDAS = 5_000_000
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
# A child starts with its parent's peak memory, so a small process in between does the measuring.
MEASURE = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024]))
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


def measure(*arguments):
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000, 2_000_000])
    sizes = parser.parse_args().rows
    print("| file | rows | CPU seconds | peak MB | times pandas reading it |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study.toml")
        study.write_text(STUDY)
        for kind in ("csv", "parquet"):
            for rows in sizes:
                write(path := Path(folder, f"cohort.{kind}"), rows)
                seconds, megabytes = measure("-m", "veilband", "preview", study, path)
                ratio = "-"
                if rows <= MOST_ROWS_FOR_PANDAS:
                    theirs, _ = measure("-c", f"import pandas; pandas.read_{kind}({str(path)!r})")
                    ratio = f"{seconds / theirs:.1f}×"
                print(f"| {kind} | {rows:,} | {seconds:.2f} | {megabytes:.0f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
