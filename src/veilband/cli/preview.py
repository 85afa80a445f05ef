"""`veilband preview`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

import veilband as vb
from veilband.cli.assumptions import study_argument
from veilband.cli.output import PATH, example, format_option, note, progress, show


@click.command(
    epilog=example(
        "veilband preview study.toml cohort.csv", "veilband preview study.toml cohort.xlsx --format json"
    )
)
@study_argument
@click.argument("data", type=PATH)
@format_option
def preview(study: "vb.Study", data: Path, output_format: str) -> None:
    """Count a table's true values under a study.

    DATA is a CSV, TSV, Excel or Parquet file with one row a wearer. The public groups are counted too, and
    means are of the clipped values. There is no noise, and nothing leaves this machine.
    """
    from veilband.sources.tables.counts import count_table

    with progress(f"Reading {data.name}") as advance:
        truth = count_table(study, data, advance)
    counts, groups = _rows(study.attributes, truth.attributes), _rows(study.groups, truth.groups)
    means = [
        {"attribute": name, "category": "mean", "count": truth.with_value(study.position(name)), "mean": mean}
        for name, mean in truth.means.items()
    ]
    if not truth.rows:
        note(f"{data} has no rows below its header.")
    document = {
        key: rows for key, rows in {"counts": counts, "groups": groups, "means": means}.items() if rows
    }
    columns = ["attribute", "category", "count", *["mean"] * bool(means)]
    show(output_format, document, counts + groups + means, columns)


def _rows(attributes: Sequence[Any], counts: Sequence[Iterable[int]]) -> list[dict[str, object]]:
    return [
        {"attribute": attribute.name, "category": category, "count": int(count)}
        for attribute, column in zip(attributes, counts, strict=True)
        for category, count in zip(attribute.categories, column, strict=True)
    ]
