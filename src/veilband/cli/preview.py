"""`veilband preview`."""

from pathlib import Path

import click

from veilband.cli.output import PATH, example, format_option, note, progress, show


@click.command(
    epilog=example(
        "veilband preview study.toml cohort.csv", "veilband preview study.toml cohort.xlsx --format json"
    )
)
@click.argument("study_file", metavar="STUDY", type=PATH)
@click.argument("data", type=PATH)
@format_option
def preview(study_file: Path, data: Path, output_format: str) -> None:
    """Count a table's true values under a study.

    DATA is a CSV, TSV, Excel or Parquet file with one row a wearer. The counts have no noise, and nothing
    leaves this machine.
    """
    from veilband.sources.tables.codes import count_codes
    from veilband.study import Study

    study = Study.load(study_file)
    with progress(f"Reading {data.name}") as advance:
        counts = count_codes(study, data, advance)
    rows = [
        {"attribute": attribute.name, "category": category, "count": count}
        for attribute, column in zip(study.attributes, counts, strict=True)
        for category, count in zip(attribute.categories, column.tolist(), strict=True)
    ]
    if not counts[0].any():
        note(f"{data} has no rows below its header.")
    show(output_format, {"counts": rows}, rows, ("attribute", "category", "count"))
