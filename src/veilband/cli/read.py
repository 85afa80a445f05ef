"""`veilband read`: a wearer's export as days."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import PATH, example, format_option_where, progress, show

if TYPE_CHECKING:
    from veilband.sources.exports.times import DateOrder

timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The wearer's time zone, like Europe/Oslo, if the export does not say. [default: this machine's]",
)
person_option = click.option(
    "--person", metavar="ID", help="Whose rows to read, where a Fitabase table holds several people."
)
date_order_option = click.option(
    "--date-order",
    type=click.Choice(["day-first", "month-first"], case_sensitive=False),
    help="How to read a date such as 03/04/2027, where the export's other dates do not settle it.",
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
@date_order_option
@format_option_where("table on a terminal, else json")
def read(
    export: Path,
    timezone: str | None,
    person: str | None,
    date_order: "DateOrder | None",
    output_format: str | None,
) -> None:
    """Show a wearer's export as days. Nothing leaves this machine.

    EXPORT is a zip, a folder or one file from Apple Health, Fitbit, Fitabase, Samsung Health or Garmin.
    """
    from dataclasses import asdict

    from veilband.sources.exports.days import MEASURES
    from veilband.sources.exports.read import read_export

    with progress(f"Reading {export.name}") as advance:
        days = read_export(export, timezone=timezone, person=person, date_order=date_order, progress=advance)
    rows = [asdict(day) for day in days]
    output_format = output_format or ("table" if sys.stdout.isatty() else "json")
    show(output_format, {"days": rows}, rows, ["date", *MEASURES])
