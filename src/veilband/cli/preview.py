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

    DATA is a CSV, TSV, Excel or Parquet file with one row a wearer. The public groups are counted too, and
    means are of the clipped values. There is no noise, and nothing leaves this machine.
    """
    from collections import Counter

    from veilband.sources.tables.counts import count_table
    from veilband.study import Study

    study = Study.load(study_file)
    with progress(f"Reading {data.name}") as advance:
        truth = count_table(study, data, advance)
    counts = [
        {"attribute": attribute.name, "category": category, "count": count}
        for attribute, column in zip(study.attributes, truth.attributes, strict=True)
        for category, count in zip(attribute.categories, column, strict=True)
    ]
    members: Counter[tuple[str, str]] = Counter()
    for stratum, count in enumerate(truth.strata.tolist()):
        members.update(dict.fromkeys(study.stratum_categories(stratum).items(), count))
    groups = [
        {"attribute": group.name, "category": category, "count": members[group.name, category]}
        for group in study.groups
        for category in group.categories
    ]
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
