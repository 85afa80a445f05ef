"""`veilband device`: the wearer's side."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import veilband as vb
from veilband.cli.output import (
    PATH,
    example,
    format_option,
    home_option,
    note,
    progress,
    show,
    split_pair,
    study_option,
)
from veilband.cli.read import date_order_option, person_option, timezone_option
from veilband.errors import VeilbandError
from veilband.text import printable, quoted, span

if TYPE_CHECKING:
    from veilband.device.choices import Choice
    from veilband.device.consent import Consent
    from veilband.device.outcome import RoundOutcome
    from veilband.device.preview import Preview
    from veilband.device.status import Status
    from veilband.device.terms import Terms

_home_option = home_option("device", "the wearer's ledger")
_setting_option = click.option(
    "--setting",
    "--weight",
    metavar="NAME|W",
    help="A privacy setting's name, or the share of the study's ε to give, up to 1. [default: show a menu]",
)


@click.group(epilog=example("veilband device join INVITATION", "veilband device report export.zip"))
def device() -> None:
    """Take part in a study as a wearer."""


@device.command(
    epilog=example("veilband device join INVITATION", "veilband device join INVITATION --weight 0.5 --yes")
)
@click.argument("invitation")
@_setting_option
@click.option("--yes", "-y", is_flag=True, help="Agree to the terms without being asked.")
@click.option(
    "--cap", metavar="EPSILON", help="Set the most ε for all this home's studies. It is 8 until set."
)
@click.option("--ca-file", type=PATH, help="Trust this private CA (PEM) for the study, now and later.")
@_home_option
def join(
    invitation: str, setting: str | None, yes: bool, cap: str | None, ca_file: Path | None, home: Path | None
) -> None:
    """Read a study's terms, choose a privacy setting, and join if you agree. INVITATION may be a link."""

    def choose(consent: Consent) -> Fraction:
        click.echo(consent.text + "\n")
        return _chosen(consent.choices).weight

    def agree(terms: Terms) -> bool:
        if setting is not None:
            click.echo(terms.text + "\n")
        if not yes and not _at_terminal():
            raise VeilbandError("There is no terminal to ask on. To agree to these terms, add --yes.")
        name = quoted(terms.name)
        return yes or click.confirm(f"Do you agree to take part, with the setting {name}?", err=True)

    joined = vb.Device.join(
        invitation, choose if setting is None else setting, home, consent=agree, cap=cap, ca_file=ca_file
    )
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
@click.option("--made-on", metavar="DATE", help="The day the export was made. [default: its own date]")
@click.option("--yes", "-y", is_flag=True, help="On a terminal, send without being asked.")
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
    yes: bool,
    study: str | None,
    home: Path | None,
    output_format: str,
    **reading: Any,
) -> None:
    """Add noise to your values and send them, if a round is due.

    With an EXPORT, this reports every due round that ended before the export was made. With only --set, it
    reports today's round. An attribute with no value is reported as "missing".
    """
    from veilband.device.from_export import UndatedExport

    values = _values(settings)
    if export is None and not values:
        raise click.UsageError(
            "There is nothing to report. Give an export, --set NAME=VALUE, or for no value --set NAME=."
        )
    if export is None and any(reading.values()):
        raise click.UsageError("--made-on, --timezone, --person and --date-order need an export. Give one.")
    wearer = vb.Device(home, study=study)
    try:
        if export is None:
            preview = wearer.preview(values, date)
        else:
            with progress(f"Reading {export.name}") as advance:
                preview = wearer.preview_export(export, values, date, progress=advance, **reading)
    except UndatedExport as undated:
        if not _at_terminal():
            raise
        note(
            "This export does not say when it was made. If it holds only some dates, give the day after them."
        )
        made = click.prompt("On which day was it made", type=click.DateTime(["%Y-%m-%d"]), err=True)
        preview = wearer.preview_export(undated.export, values, date, made_on=made)
    if preview.rounds and _at_terminal():
        note(_preview_text(preview))
        # Someone who has just typed every value has nothing new to check.
        if not yes and (export or len(values) < len(wearer.study.attributes)):
            click.confirm("Add noise to this and send it? That cannot be undone.", abort=True, err=True)
    with _noting_news(wearer):
        _show_outcomes(wearer.send(preview), output_format)


@device.command(epilog=example("veilband device sync"))
@study_option
@_home_option
@format_option
def sync(study: str | None, home: Path | None, output_format: str) -> None:
    """Send what an outage left queued, and hear of any change to your studies."""
    with _noting_news(wearer := vb.Device(home)):
        if not (outcomes := wearer.sync(study=study)):
            note("Nothing is queued.")
        _show_outcomes(outcomes, output_format)


@device.command(epilog=example("veilband device status", "veilband device status --format json"))
@_home_option
@format_option
def status(home: Path | None, output_format: str) -> None:
    """Show what each study has spent, and when to report. This sends nothing."""
    from veilband.device.home import opened
    from veilband.device.ledger import Ledger
    from veilband.device.status import status_of
    from veilband.homes import home_folder
    from veilband.study.rounds import today

    with opened(folder := home_folder(home, "device")) as connection:
        found = status_of(Ledger(connection, today()))
    if not found.studies:
        note(f"The home {folder} takes part in no study. Join one with `veilband device join`.")
    _show_status(found, output_format)


@device.command(epilog=example("veilband device cap 12"))
@click.argument("epsilon")
@_home_option
def cap(epsilon: str, home: Path | None) -> None:
    """Set the most ε that all this home's studies together may take."""
    vb.Device(home).set_cap(epsilon)
    click.echo(f"The cap is now {epsilon.strip()}.")


@device.command(epilog=example("veilband device calendar > study.ics"))
@study_option
@_home_option
def calendar(study: str | None, home: Path | None) -> None:
    """Print the days to report on as a calendar (.ics) file, with a reminder on each. This sends nothing."""
    if "VEVENT" not in (text := vb.Device(home, study=study).calendar()):
        raise VeilbandError("No report is left to make, so there is nothing to put in a calendar.")
    click.echo(text.encode(), nl=False)


@device.command(epilog=example("veilband device tighten", "veilband device tighten --setting most-private"))
@_setting_option
@study_option
@_home_option
def tighten(setting: str | None, study: str | None, home: Path | None) -> None:
    """Move to a more private setting, for every report from now on. There is no moving back."""
    from veilband.device.consent import SETTING, menu_lines

    wearer = vb.Device(home, study=study)
    if setting is None:
        if not (choices := wearer.stricter_choices()):
            raise VeilbandError("You have the most private setting already.")
        click.echo("\n".join([*SETTING, *menu_lines(choices)]))
        setting = str(_chosen(choices).weight)
    wearer.tighten(setting)
    click.echo("Every report from now on has that setting. `veilband device status` shows the new total.")


@device.command(epilog=example("veilband device leave", "veilband device leave --study activity --no-tell"))
@click.option("--yes", "-y", is_flag=True, help="Do not ask first on a terminal.")
@click.option("--tell/--no-tell", default=True, show_default=True, help="Let the study know that you left.")
@study_option
@_home_option
def leave(yes: bool, tell: bool, study: str | None, home: Path | None) -> None:
    """Stop taking part, and delete any queued reports. What was spent stays spent."""
    leaving = vb.Device(home, study=study)
    name = quoted(leaving.study.name)
    if not yes and _at_terminal():
        click.confirm(f"Leave {name}? Joining again takes a new invitation.", abort=True, err=True)
    told = leaving.leave(tell=tell)
    click.echo(f"Left {name}. Reports already sent stay in the study.")
    if tell and not told:
        note("The study could not be told just now. `veilband device sync` will tell it.")


def _at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _chosen(choices: Sequence[Choice]) -> Choice:
    """The wearer's pick from a menu that has just been shown."""
    if not _at_terminal():
        raise VeilbandError(
            f"There is no terminal to ask on. Name your choice, such as --setting {quoted(choices[0].name)}."
        )
    if len(choices) == 1 and choices[0].suggested:
        return choices[0]
    suggested = next((number for number, choice in enumerate(choices, 1) if choice.suggested), None)
    number: int = click.prompt(
        "Your privacy setting", suggested, type=click.IntRange(1, len(choices)), err=True
    )
    return choices[number - 1]


@contextmanager
def _noting_news(wearer: vb.Device) -> Iterator[None]:
    """Say what the block has heard about the home's studies."""

    def news() -> list[str]:
        return [
            f"{quoted(each.study)} has changed. {sentence}"
            for each in wearer.status().studies
            for sentence in (*each.changes, *["Its lead has ended it."] * each.closed)
        ]

    known = news()
    yield
    for sentence in news():
        if sentence not in known:
            note(sentence)


def _preview_text(preview: Preview) -> str:
    lines = [f"The export was made on {preview.made_on}."] if preview.made_on else []
    for each in preview.rounds:
        records = f" (records of {', '.join(map(str, each.days))})" if each.days else " (no records)"
        lines.append(
            (span(each.first_day, each.last_day) or "Your report") + (records if preview.made_on else "")
        )
        lines += [
            f"  {answer.title}: {answer.category}"
            + (f" ({answer.value})" if answer.value not in ("", answer.category) else "")
            for answer in each.answers
        ]
    return "\n".join(lines)


def _values(settings: Sequence[str]) -> dict[str, str]:
    values = {}
    for setting in settings:
        name, value = split_pair(setting, "NAME=VALUE", "--set steps=8200")
        if name in values:
            raise click.UsageError(f"--set gives {quoted(name)} twice. Give it once.")
        values[name] = value
    return values


def _show_outcomes(outcomes: Sequence[RoundOutcome], output_format: str) -> None:
    if output_format != "table":
        rows = [vars(each) for each in outcomes]
        show(output_format, {"rounds": rows}, rows, ["study", "first_day", "last_day", "outcome", "reason"])
    for each in outcomes if output_format == "table" else ():
        days = span(each.first_day, each.last_day)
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
    rows = [row | {key: " ".join(row[key]) for key in ("due", "changes")} for row in document["studies"]]
    show(output_format, document, rows, [name for name in StudyStatus.__struct_fields__ if name != "rounds"])
