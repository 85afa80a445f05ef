"""`veilband authority`: the study lead's commands."""

import time
from datetime import datetime
from pathlib import Path
from typing import Any

import click

import veilband as vb
from veilband.cli.assumptions import study_argument
from veilband.cli.invitations import (
    column_option,
    folder_argument,
    invite,
    opened_roster,
    participants_option,
    reissue,
    revoke,
)
from veilband.cli.output import PATH, example, format_option, note, show, show_table, study_option
from veilband.cli.plan import note_sizing, plan_to_register
from veilband.errors import VeilbandError

_collector = click.option("--collector-url", metavar="URL", help="Which collector, if there are several.")


@click.group(
    commands=[invite, reissue, revoke],
    epilog=example("veilband authority invite deployment --role device --count 100"),
)
def authority() -> None:
    """Invite participants and follow a study.

    DIR is the folder that `veilband init` wrote, or DIR/authority. The services may be running.
    """


@authority.command("add-study", epilog=example("veilband authority add-study deployment sleep.toml"))
@folder_argument
@click.argument("study_file", metavar="[STUDY]", type=PATH, required=False)
@click.option("--study", "named_file", type=PATH, metavar="FILE", help="The same as STUDY.")
@_collector
def add_study(
    folder: Path, study_file: Path | None, named_file: Path | None, collector_url: str | None
) -> None:
    """Register another study. The collector fetches its plan when it first needs it."""
    if not (file := study_file or named_file) or (study_file and named_file):
        raise click.UsageError("Give one study file.")
    plan = plan_to_register(file)
    with opened_roster(folder) as roster:
        roster.registry.add_study(plan, collector_url)
    note(f"Registered the study {plan.study.name!r}. Name it with --study when you invite.")
    note_sizing(plan)


@authority.command(epilog=example("veilband authority amend deployment study.toml"))
@folder_argument
@study_argument
def amend(folder: Path, study: "vb.Study") -> None:
    """Change a running study's wording, or move its end later.

    STUDY is the study's file, edited. Invitations stay good, devices show what changed, and nobody spends
    more. A change to a budget or to the meaning of a report is refused.
    """
    with opened_roster(folder) as roster:
        # With one study, a changed name is refused like any other key.
        entry = roster.registry.named(study.name if len(roster.registry.studies()) > 1 else None)
        found = roster.registry.amend(entry, study, time.time())
    if not found:
        note(f"The study {study.name!r} reads like this already, so nothing was amended.")
        return
    show_table([change._asdict() for change in found], ["key", "old", "new"])
    note(f"The study {study.name!r} is now at revision {entry.revision + 1}.")


@authority.command(epilog=example("veilband authority revisions deployment"))
@folder_argument
@study_option
@format_option
def revisions(folder: Path, study: str | None, output_format: str) -> None:
    """List what each amendment changed. Revision 0 is the study as it was registered."""
    with opened_roster(folder) as roster:
        rows = roster.registry.revisions(roster.registry.named(study))
    show(output_format, {"changes": rows}, rows, ["revision", "day", "key", "old", "new"])


@authority.command(epilog=example("veilband authority close deployment"))
@folder_argument
@study_option
def close(folder: Path, study: str | None) -> None:
    """End a study for good.

    Its last reports enter the estimates. Nobody can join or report afterwards. Analysts can still query.
    """
    with opened_roster(folder) as roster:
        roster.registry.close(entry := roster.registry.named(study))
    note(f"The study {entry.study.name!r} is closed.")


@authority.command(
    epilog=example(
        "veilband authority status deployment",
        "veilband authority status deployment --participants --format csv",
    )
)
@folder_argument
@study_option
@click.option("--participants", "listing", is_flag=True, help="List each participant instead.")
@format_option
def status(folder: Path, study: str | None, listing: bool, output_format: str) -> None:
    """Show how many devices are invited, have joined, have left, and have taken a ticket in each round.

    The authority never learns whether a report followed a ticket. A participant's `consent` is the revision
    of the study that it agreed to.
    """
    from msgspec.structs import asdict

    with opened_roster(folder) as roster:
        entries = [roster.registry.named(study)] if study else roster.registry.studies()
        if listing:
            from veilband.authority.invitations import groups_text
            from veilband.protocol.coordination import Participant

            shown = [key for key in Participant.__struct_fields__ if key not in ("issue", "due", "groups")]
            people: list[dict[str, Any]] = [
                {"study": entry.study.name}
                | {key: getattr(one, key) for key in (*shown, "groups")}
                | {"rounds": len(one.rounds)}
                for entry in entries
                for one in roster.participants(entry)
            ]
            grouped = ["groups"] if any(entry.study.groups for entry in entries) else []
            rows = [one | {"groups": groups_text(one["groups"])} for one in people]
            show(output_format, {"participants": people}, rows, ["study", *shown, *grouped])
            return
        studies = [roster.progress(entry) for entry in entries]
    rounds = [asdict(whole) | asdict(one) for whole in studies for one in whole.rounds]
    counts, later = ["invited", "joined", "revoked", "analysts"], ["left", "revision", "closed"]
    by_round = ["round", "first_day", "last_day", "ticketed"]
    if output_format == "table":
        totals = [asdict(whole) | {"closed": "yes" if whole.closed else "no"} for whole in studies]
        show_table(totals, ["study", *counts, *later])
        click.echo()
        show_table(rounds, ["study", *by_round])
    else:
        show(output_format, {"studies": studies}, rounds, ["study", *counts, *by_round, *later])


@authority.command(
    epilog=example(
        "veilband authority due deployment",
        "veilband authority due deployment --participants links.csv --format csv > reminders.csv",
    )
)
@folder_argument
@click.option("--on", "day", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="[default: today]")
@participants_option("List only these, each with its columns from this file.")
@column_option
@study_option
@format_option
def due(
    folder: Path,
    day: datetime | None,
    participants: Path | None,
    column: str,
    study: str | None,
    output_format: str,
) -> None:
    """List who needs a reminder.

    Each is listed with the earliest open round that it has no ticket for. This needs a public schedule:
    waves, every round, or no rounds.
    """
    from msgspec.structs import astuple

    from veilband.protocol.coordination import Due

    with opened_roster(folder) as roster:
        from veilband.authority.people_file import PeopleFile
        from veilband.authority.progress import has_public_schedule

        entry = roster.registry.named(study)
        if not has_public_schedule(entry.study):
            raise VeilbandError(
                f"In {entry.study.name!r} each device draws its own rounds and tells no server, so nobody "
                "can be listed. Wearers can add the calendar file that their device writes."
            )
        everyone = roster.participants(entry, day.date() if day else None)
        dates = [f"due_{name}" for name in Due.__struct_fields__]
        columns = ["label", "id", *dates]
        rows = [
            dict(zip(columns, (one.label, one.id, *astuple(one.due)), strict=True))
            for one in everyone
            if one.due
        ]
    if participants:
        file = PeopleFile(participants, column)
        known = dict(zip(file.labels, file.rows(), strict=True))
        if absent := sum(row["label"] not in known for row in rows):
            note(f"{absent:,} more are due who are not in {participants}.")
        columns = list(dict.fromkeys([*known[file.labels[0]], *dates]))
        rows = [
            known[row["label"]] | {key: row[key] for key in dates} for row in rows if row["label"] in known
        ]
    show(output_format, {"due": rows}, rows, columns)


@authority.command(
    epilog=example("veilband authority rotate deployment", "veilband authority rotate deployment --finish")
)
@folder_argument
@click.option("--finish", is_flag=True, help="Stop accepting the old credential.")
@_collector
def rotate(folder: Path, finish: bool, collector_url: str | None) -> None:
    """Give the collector a new credential, with no pause in service.

    The new one is written to DIR/collector if that is here, and else printed. Both work until --finish.
    A running collector reads its file again as soon as the old one is refused.
    """
    from veilband.service.settings import CREDENTIAL, Folder, find_folder

    collector = Folder.open(folder, "collector") if find_folder(folder, "collector") else None
    with opened_roster(folder) as roster:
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
