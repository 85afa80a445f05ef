"""`veilband device`: the wearer's side."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import PATH, example, format_option, home_option, note, progress, show, study_option
from veilband.cli.read import date_order_option, person_option, timezone_option
from veilband.errors import VeilbandError
from veilband.text import printable, quoted

if TYPE_CHECKING:
    from veilband.device.outcome import RoundOutcome
    from veilband.device.status import Status
    from veilband.device.terms import Terms
    from veilband.sources.exports.times import DateOrder

_home_option = home_option("device", "the wearer's ledger")


@click.group(
    epilog=example("veilband device join INVITATION --weight 0.5", "veilband device report export.zip")
)
def device() -> None:
    """Take part in a study as a wearer."""


@device.command(epilog=example("veilband device join INVITATION --weight 0.5"))
@click.argument("invitation")
@click.option(
    "--weight",
    required=True,
    metavar="W",
    help="The share of the study's ε to give, up to 1. Less is more private.",
)
@click.option("--yes", "-y", is_flag=True, help="Agree to the terms without being asked.")
@click.option(
    "--cap", metavar="EPSILON", help="Set the most ε for all this home's studies. It is 8 until set."
)
@click.option("--ca-file", type=PATH, help="Trust this private CA (PEM) for the study, now and later.")
@_home_option
def join(
    invitation: str, weight: str, yes: bool, cap: str | None, ca_file: Path | None, home: Path | None
) -> None:
    """Read a study's terms, and join it if you agree."""
    from veilband.device.device import Device

    def consent(terms: Terms) -> bool:
        click.echo(terms.text + "\n")
        if not yes and not (sys.stdin and sys.stdin.isatty()):
            raise VeilbandError("There is no terminal to ask on. To agree to these terms, add --yes.")
        return yes or click.confirm("Do you agree to take part?", err=True)

    joined = Device.join(invitation, weight, home, consent=consent, cap=cap, ca_file=ca_file)
    click.echo(f"Joined {quoted(joined.study.name)}. `veilband device status` shows when to report.")


@device.command(
    epilog=example(
        "veilband device report export.zip --set gender=female",
        "veilband device report --set steps=8200 --set sleep_minutes= --date 2027-03-01",
    )
)
@click.argument("export", type=PATH, required=False)
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="An attribute's value. NAME= is no value."
)
@click.option("--date", metavar="DATE", help="Report the round that holds this day. [default: see above]")
@click.option("--made-on", metavar="DATE", help="The day the export was made. [default: its files' date]")
@timezone_option
@person_option
@date_order_option
@study_option
@_home_option
@format_option
def report(
    export: Path | None,
    settings: Sequence[str],
    date: str | None,
    made_on: str | None,
    timezone: str | None,
    person: str | None,
    date_order: DateOrder | None,
    study: str | None,
    home: Path | None,
    output_format: str,
) -> None:
    """Add noise to your values and send them, if a round is due.

    With an EXPORT, this reports every due round that ended before the export was made. With only --set, it
    reports today's round. An attribute with no value is reported as "missing".
    """
    from veilband.device.device import Device

    values = _values(settings)
    if export is None:
        if not values:
            raise click.UsageError("There is nothing to report. Give an export, or values with --set.")
        if made_on or timezone or person or date_order:
            raise click.UsageError(
                "--made-on, --timezone, --person and --date-order need an export. Give one."
            )
        outcomes = [Device(home).report_round(values, date, study=study)]
    else:
        with progress(f"Reading {export.name}") as advance:
            outcomes = Device(home).report_export(
                export,
                values,
                date,
                study=study,
                made_on=made_on,
                timezone=timezone,
                person=person,
                date_order=date_order,
                progress=advance,
            )
    _show_outcomes(outcomes, output_format)


@device.command(epilog=example("veilband device sync"))
@study_option
@_home_option
@format_option
def sync(study: str | None, home: Path | None, output_format: str) -> None:
    """Send the reports that an outage left queued."""
    from veilband.device.device import Device

    outcomes = Device(home).sync(study=study)
    if not outcomes:
        note("Nothing is queued.")
    _show_outcomes(outcomes, output_format)


@device.command(epilog=example("veilband device status", "veilband device status --format json"))
@_home_option
@format_option
def status(home: Path | None, output_format: str) -> None:
    """Show what each study has spent, and when to report. This sends nothing."""
    import datetime as dt

    from veilband.device.home import opened
    from veilband.device.ledger import Ledger
    from veilband.device.status import status_of
    from veilband.homes import home_folder

    with opened(folder := home_folder(home, "device")) as connection:
        found = status_of(Ledger(connection, dt.datetime.now().astimezone().date()))
    if not found.studies:
        note(f"The home {folder} takes part in no study. Join one with `veilband device join`.")
    _show_status(found, output_format)


@device.command(epilog=example("veilband device cap 12"))
@click.argument("epsilon")
@_home_option
def cap(epsilon: str, home: Path | None) -> None:
    """Set the most ε that all this home's studies together may take."""
    from veilband.device.device import Device

    Device(home).set_cap(epsilon)
    click.echo(f"The cap is now {epsilon.strip()}.")


@device.command(epilog=example("veilband device leave", "veilband device leave --study activity"))
@click.option("--yes", "-y", is_flag=True, help="Do not ask first on a terminal.")
@study_option
@_home_option
def leave(yes: bool, study: str | None, home: Path | None) -> None:
    """Stop taking part, and delete the credential and any queued reports. What was spent stays spent."""
    from veilband.device.device import Device

    leaving = Device(home, study=study)
    name = quoted(leaving.study.name)
    if not yes and sys.stdin and sys.stdin.isatty():
        click.confirm(f"Leave {name}? Joining again takes a new invitation.", abort=True, err=True)
    leaving.leave()
    click.echo(f"Left {name}. Reports already sent stay in the study.")


def _values(settings: Sequence[str]) -> dict[str, str]:
    values = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise click.UsageError(f"--set {quoted(setting)} has no '='. Write it like --set steps=8200.")
        if name in values:
            raise click.UsageError(f"--set gives {quoted(name)} twice. Give it once.")
        values[name] = value
    return values


def _show_outcomes(outcomes: Sequence[RoundOutcome], output_format: str) -> None:
    if output_format != "table":
        rows = [vars(each) for each in outcomes]
        show(output_format, {"rounds": rows}, rows, ["study", "first_day", "last_day", "outcome", "reason"])
    for each in outcomes if output_format == "table" else ():
        days = " to ".join(dict.fromkeys(str(day) for day in (each.first_day, each.last_day) if day))
        click.echo(printable(f"{each.study}{days and ', '}{days}: {each.outcome}. {each.reason}".rstrip()))
    if any(each.outcome == "queued" for each in outcomes):
        note("A queued report is saved. Send it later with `veilband device sync`.")


def _show_status(found: Status, output_format: str) -> None:
    import msgspec

    from veilband.device.status import StudyStatus, status_text

    if output_format == "table":
        click.echo(status_text(found))
        return
    document = msgspec.to_builtins(found, enc_hook=float)
    rows = [row | {"due": " ".join(row["due"])} for row in document["studies"]]
    show(output_format, document, rows, StudyStatus.__struct_fields__)
