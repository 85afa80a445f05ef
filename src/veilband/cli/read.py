"""`veilband read`: a wearer's export as days."""

import sys
from pathlib import Path
from typing import Any

import click

from veilband.cli.output import PATH, example, format_option_where, note, progress, show

timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The wearer's time zone, like Europe/Oslo, if the export does not say. [default: this machine's]",
)
person_option = click.option(
    "--person", metavar="ID", help="Whose rows to read, where a table holds several people."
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
def read(export: Path, output_format: str | None, **reading: Any) -> None:
    """Show a wearer's export as days. Nothing leaves this machine.

    EXPORT is a zip, a .tgz, a folder or one file from Apple Health, Health Connect, Samsung Health, Fitbit,
    Fitabase, Garmin, Google Fit, Mi Fitness, Zepp Life, Oura, Whoop or Withings, or a CSV file with the
    column date and any of steps, sleep_minutes and resting_heart_rate.
    """
    from dataclasses import asdict

    from veilband.sources.exports.days import MEASURES
    from veilband.sources.exports.read import load_export

    with progress(f"Reading {export.name}") as advance:
        found = load_export(export, progress=advance, **reading)
    rows = [asdict(day) for day in found.checked_days(export)]
    measures = {}
    for measure in MEASURES:
        dates = [row["date"] for row in rows if row[measure] is not None]
        measures[measure] = {"days": len(dates), "first": dates[0], "last": dates[-1]} if dates else None
    output_format = output_format or ("table" if sys.stdout.isatty() else "json")
    show(output_format, asdict(found) | {"measures": measures}, rows, ["date", *MEASURES])
    if output_format != "json":
        made = f"made on {found.made_on}" if found.made_on else "with no date of its own"
        note(f"\nAn export from {' and '.join(found.vendors)}, {made}.")
        for measure, span in measures.items():
            said = "{days:,} of the days from {first} to {last}".format(**span) if span else "none found"
            note(f"{measure.replace('_', ' ').capitalize()}: {said}.")
        if found.future_days:
            note(f"Days left out because they are dated after the export: {found.future_days:,}.")
