"""`veilband authority`: the study lead's commands."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import (
    PATH,
    example,
    format_option,
    format_option_where,
    note,
    progress,
    show,
    show_table,
    study_option,
)
from veilband.errors import DataError, needs_extra

if TYPE_CHECKING:
    from veilband.authority.roster import Roster
    from veilband.protocol.messages import Role

_folder = click.argument("folder", metavar="DIR", type=PATH)
_collector = click.option("--collector-url", metavar="URL", help="Which collector, if there are several.")


@click.group(epilog=example("veilband authority invite deployment --role device --count 100"))
def authority() -> None:
    """Invite participants and follow a study.

    DIR is the folder that `veilband init` wrote, or DIR/authority. The services may be running.
    """


@authority.command(
    epilog=example(
        "veilband authority invite deployment --role analyst",
        "veilband authority invite deployment --role device --count 100",
        "veilband authority invite deployment --role device --participants people.csv > invitations.csv",
    )
)
@_folder
@click.option("--role", type=click.Choice(["device", "analyst"], case_sensitive=False), required=True)
@click.option("--count", type=click.IntRange(1, 10_000_000), metavar="N", help="How many. [default: 1]")
@click.option("--label", "labels", multiple=True, help="Invite one participant under this label.")
@click.option(
    "--participants", type=PATH, metavar="CSV", help="Invite each row of this file, under its `label` column."
)
@click.option("--column", default="label", show_default=True, help="Take the labels from this column.")
@study_option
@format_option_where("one invitation a line, or csv with labels")
def invite(
    folder: Path,
    role: Role,
    count: int | None,
    labels: tuple[str, ...],
    participants: Path | None,
    column: str,
    study: str | None,
    output_format: str | None,
) -> None:
    """Print one-time invitations.

    The authority keeps only their hashes, so save the output. A label stays at the authority.
    """
    if sum(map(bool, (count, labels, participants))) > 1:
        raise click.UsageError("Give only one of --count, --label and --participants.")
    named = _read_labels(participants, column) if participants else [label.strip() for label in labels]
    everyone: list[str | None] = [*named] or [None] * (count or 1)
    invitations: list[str] = []
    try:
        with _roster(folder) as roster, progress("Inviting") as advance:
            for invitation in roster.invite(roster.registry.named(study), role, everyone):
                invitations.append(invitation)
                advance(len(invitations), len(everyone))
    finally:
        # Those stored before a failure cannot be shown later.
        if invitations and (named or output_format):
            rows = [
                {"label": label, "invitation": text}
                for label, text in zip(everyone, invitations, strict=False)
            ]
            show(output_format or "csv", {"invitations": rows}, rows, ["label", "invitation"])
        elif invitations:
            click.echo("\n".join(invitations))


@authority.command("add-study", epilog=example("veilband authority add-study deployment sleep.toml"))
@_folder
@click.argument("study_file", metavar="[STUDY]", type=PATH, required=False)
@click.option("--study", "named_file", type=PATH, metavar="FILE", help="The same as STUDY.")
@_collector
def add_study(
    folder: Path, study_file: Path | None, named_file: Path | None, collector_url: str | None
) -> None:
    """Register another study. The collector fetches its plan when it first needs it."""
    from veilband.cli.plan import note_sizing
    from veilband.stats.planner import plan_for
    from veilband.study import Study

    if not (file := study_file or named_file) or (study_file and named_file):
        raise click.UsageError("Give one study file.")
    plan = plan_for(Study.load(file))
    with _roster(folder) as roster:
        roster.registry.add_study(plan, collector_url)
    note(f"Registered the study {plan.study.name!r}. Name it with --study when you invite.")
    note_sizing(plan)


@authority.command(
    epilog=example(
        "veilband authority status deployment",
        "veilband authority status deployment --participants --format csv",
    )
)
@_folder
@study_option
@click.option("--participants", "listing", is_flag=True, help="List each participant instead.")
@format_option
def status(folder: Path, study: str | None, listing: bool, output_format: str) -> None:
    """Show how many devices are invited, have joined, and have taken a ticket in each round.

    The authority never learns whether a report followed a ticket.
    """
    with _roster(folder) as roster:
        entries = [roster.registry.named(study)] if study else roster.registry.studies()
        if listing:
            people = [
                {"study": entry.study.name, **vars(one), "rounds": len(one.rounds)}
                for entry in entries
                for one in roster.participants(entry)
            ]
            columns = ["study", "id", "label", "role", "state", "rounds", "device"]
            show(output_format, {"participants": people}, people, columns)
            return
        studies = [roster.progress(entry) for entry in entries]
    totals = [vars(whole) for whole in studies]
    rounds = [vars(whole) | vars(one) for whole in studies for one in whole.rounds]
    counts, dates = ["invited", "joined", "revoked", "analysts"], ["round", "first_day", "last_day"]
    if output_format == "table":
        show_table(totals, ["study", *counts])
        click.echo()
        show_table(rounds, ["study", *dates, "ticketed"])
    else:
        show(output_format, {"studies": studies}, rounds, ["study", *counts, *dates, "ticketed"])


@authority.command(epilog=example("veilband authority reissue deployment P-017"))
@_folder
@click.argument("participant")
@study_option
def reissue(folder: Path, participant: str, study: str | None) -> None:
    """Move a participant to a new device, and print its invitation.

    PARTICIPANT is a label, an ID or its latest invitation. The old device stops working at once. The new one
    keeps the identity, the level and the rounds already spent. This also readmits one who was revoked.
    """
    with _roster(folder) as roster:
        click.echo(roster.reissue(participant, study))


@authority.command(epilog=example("veilband authority revoke deployment P-017"))
@_folder
@click.argument("participant")
@study_option
def revoke(folder: Path, participant: str, study: str | None) -> None:
    """Withdraw a participant's invitation, credential and live tickets, at once.

    PARTICIPANT is a label, an ID or its latest invitation. Stored reports stay: they have no identity.
    """
    with _roster(folder) as roster:
        note(f"Revoked the participant {roster.revoke(participant, study)}.")


@authority.command(
    epilog=example("veilband authority rotate deployment", "veilband authority rotate deployment --finish")
)
@_folder
@click.option("--finish", is_flag=True, help="Stop accepting the old credential.")
@_collector
def rotate(folder: Path, finish: bool, collector_url: str | None) -> None:
    """Give the collector a new credential, with no pause in service.

    The new one is written to DIR/collector if that is here, and else printed. Both work until --finish.
    A running collector reads its file again as soon as the old one is refused.
    """
    from veilband.service.settings import CREDENTIAL, Folder, find_folder

    collector = Folder.open(folder, "collector") if find_folder(folder, "collector") else None
    with _roster(folder) as roster:
        if finish:
            roster.registry.finish_rotation(collector_url)
            note("The old credential no longer works.")
            return
        url, credential = roster.registry.start_rotation(collector_url)
    if collector and collector.settings.url == url:
        collector.save_secret(CREDENTIAL, credential)
        note(f"Wrote {collector.path / CREDENTIAL}.")
    else:
        click.echo(credential)
    note(f"Once every replica of the collector has it as its `{CREDENTIAL}`, run this again with --finish.")


def _roster(folder: Path) -> AbstractContextManager[Roster]:
    with needs_extra("server"):
        from veilband.authority.roster import open_roster
        from veilband.service.settings import Folder

    return open_roster(Folder.open(folder, "authority"))


def _read_labels(file: Path, column: str) -> list[str]:
    from veilband.sources.delimited import read_records

    lines: dict[str, int] = {}
    for line, cells in read_records(file.open("rb"), str(file), [column]):
        if not (label := cells[column]) or label in lines:
            fault = f"repeats line {lines[label]}" if label else "is empty"
            raise DataError(f"{file}, line {line}: the label {fault}. Give each participant its own.")
        lines[label] = line
    if not lines:
        raise DataError(f"{file} has no rows below its header. List one participant a row.")
    return list(lines)
