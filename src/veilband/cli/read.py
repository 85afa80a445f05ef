"""`veilband read`: a wearer's export as days."""

import sys
from pathlib import Path

import click

from veilband.cli.output import PATH, example, progress, show

timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The wearer's time zone, such as Europe/Oslo, where the export does not say. [default: this machine's]",
)
person_option = click.option(
    "--person", metavar="ID", help="Whose rows to read, where a Fitabase table holds several people."
)


@click.command(
    epilog=example(
        "veilband read export.zip",
        "veilband read Takeout --timezone Australia/Sydney --format csv",
        "veilband read dailyActivity_merged.csv --person 1503960366",
    )
)
@click.argument("export", type=PATH)
@timezone_option
@person_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    help="How to print the result. [default: table on a terminal, else json]",
)
def read(export: Path, timezone: str | None, person: str | None, output_format: str | None) -> None:
    """Show a wearer's export as days. Nothing leaves this machine.

    EXPORT is a zip, a folder or one file from Apple Health, Fitbit, Fitabase, Samsung Health or Garmin.
    """
    from dataclasses import asdict

    from veilband.sources.exports.days import MEASURES
    from veilband.sources.exports.read import read_export

    with progress(f"Reading {export.name}") as advance:
        days = read_export(export, timezone=timezone, person=person, progress=advance)
    rows = [asdict(day) for day in days]
    output_format = output_format or ("table" if sys.stdout.isatty() else "json")
    show(output_format, {"days": rows}, rows, ["date", *MEASURES])
