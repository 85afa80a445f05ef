"""`veilband authority invite`, `reissue` and `revoke`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilband.cli.output import (
    PATH,
    example,
    format_option_where,
    note,
    progress,
    show,
    split_pair,
    study_option,
)
from veilband.errors import explaining, needs_extra
from veilband.text import listed

if TYPE_CHECKING:
    from veilband.authority.invitations import AnyRole, Holder
    from veilband.authority.roster import Roster
    from veilband.protocol.coordination import Invited

folder_argument = click.argument("folder", metavar="DIR", type=PATH)
column_option = click.option(
    "--column", default="label", show_default=True, help="Take the file's labels from this column."
)


def participants_option(meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--participants", type=PATH, metavar="FILE", help=meaning)


def opened_roster(folder: Path, page_url: str | None = None) -> AbstractContextManager[Roster]:
    with needs_extra("server"):
        from veilband.authority.roster import open_roster
        from veilband.service.settings import Folder

    own = Folder.open(folder, "authority")
    return open_roster(own.changed(page_url=page_url) if page_url else own)


@dataclass(frozen=True)
class Handout:
    """The form in which invitations are handed out."""

    links: bool
    qr: Path | None
    page_url: str | None
    output_format: str | None

    def check(self, roles: Iterable[AnyRole]) -> None:
        """Fail before anything is stored."""
        if self.links and set(roles) != {"device"}:
            raise click.UsageError("Links and QR codes are for devices. Leave those options out.")
        if self.qr:
            with explaining(self.qr, "Give a folder for the QR codes."):
                self.qr.mkdir(0o700, parents=True, exist_ok=True)

    def print(self, invited: Iterable[Invited], total: int, beside: Sequence[Mapping[str, object]]) -> None:
        """One a line, or as a table. `beside` has each one's other columns, if there are any."""
        kind = "link" if self.links else "invitation"
        beside = _without_column(kind, beside)
        tabular = beside or self.output_format or self.qr
        rows: list[dict[str, object]] = []
        without = []
        try:
            with progress("Inviting") as advance:
                for at, one in enumerate(invited):
                    if (text := getattr(one, kind)) is None:
                        without.append(one.label)
                    if tabular:
                        rows.append(
                            {**(beside[at] if beside else {"label": one.label}), kind: text, **self._qr(one)}
                        )
                    else:
                        print(text)
                    advance(at + 1, total)
        finally:
            # Those stored before a failure are good, and without a label they cannot be asked for again.
            if rows:
                show(self.output_format or "csv", {"invitations": rows}, rows, list(rows[0]))
        if without:
            note(
                f"There is no {kind} for {listed(without)}: they have left, are revoked, or were invited by "
                "the first release. `veilband authority reissue` makes a new one, and cancels the old."
            )

    def _qr(self, one: Invited) -> dict[str, object]:
        if self.qr is None:
            return {}
        with needs_extra("server"):
            from veilband.authority.qr import write_qr

        return {"qr": one.link and str(write_qr(self.qr.absolute(), one.link, one.id, one.label))}


def _without_column(name: str, rows: Sequence[Mapping[str, object]]) -> Sequence[Mapping[str, object]]:
    """A file's own column of that name is renamed, unless it holds earlier invitations."""
    from veilband.protocol.invitation import PREFIX

    if all(PREFIX in str(row.get(name) or PREFIX) for row in rows):
        return rows
    return [{f"{key} (file)" if key == name else key: cell for key, cell in row.items()} for row in rows]


def _handout_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options of a `Handout`, which the command gets as `handout`."""

    @click.option("--links", is_flag=True, help="Give links to the participants' page instead.")
    @click.option("--qr", type=PATH, metavar="FOLDER", help="Also write each link's QR code to this folder.")
    @click.option("--page-url", metavar="URL", help="Where links lead, if another host serves the page.")
    @format_option_where("one a line, or csv with labels")
    @wraps(command)
    def gathering(
        links: bool, qr: Path | None, page_url: str | None, output_format: str | None, **rest: Any
    ) -> None:
        command(handout=Handout(bool(links or qr or page_url), qr, page_url, output_format), **rest)

    return gathering


@click.command(
    epilog=example(
        "veilband authority invite deployment --role analyst",
        "veilband authority invite deployment --role device --count 100 --group arm=control",
        "veilband authority invite deployment --role device --participants people.csv --links > links.csv",
    )
)
@folder_argument
@click.option(
    "--role", type=click.Choice(["device", "analyst", "coordinator"], case_sensitive=False), required=True
)
@click.option("--count", type=click.IntRange(1, 10_000_000), metavar="N", help="How many. [default: 1]")
@click.option("--label", "labels", multiple=True, help="Invite one participant under this label.")
@participants_option("Invite each row of this file, with its label and groups. Every column comes back.")
@column_option
@click.option(
    "--group", "pairs", multiple=True, metavar="GROUP=CATEGORY", help="A group of all those invited."
)
@study_option
@_handout_options
def invite(
    folder: Path,
    role: AnyRole,
    count: int | None,
    labels: tuple[str, ...],
    participants: Path | None,
    column: str,
    pairs: tuple[str, ...],
    study: str | None,
    handout: Handout,
) -> None:
    """Print invitations, or personal links. A coordinator gets its bearer credential.

    A label that is invited already keeps its invitation, which is printed again. So after an interruption, or
    when the file has grown, run the same command again.
    """
    if sum(map(bool, (count, labels, participants))) > 1:
        raise click.UsageError("Give only one of --count, --label and --participants.")
    with opened_roster(folder, handout.page_url) as roster:
        from veilband.authority.invitations import Invitee, groups_text
        from veilband.authority.people_file import PeopleFile
        from veilband.authority.progress import SMALL_CROWD
        from veilband.authority.roster import stratum_for

        entry = roster.registry.named(study)
        given = (split_pair(pair, "GROUP=CATEGORY", "--group arm=control") for pair in pairs)
        common = {entry.study.group(name).name: category for name, category in given}
        if len(common) < len(pairs):
            raise click.UsageError("Give each group once.")
        handout.check([role])
        if participants:
            groups = [group for group in entry.study.groups if role == "device" and group.name not in common]
            file = PeopleFile(participants, column, groups)
            invitees = file.invitees(entry.study, role, common)
            with file.naming_lines():
                handout.print(roster.invite_all(entry, role, invitees), len(invitees), file.rows())
        else:
            stratum = stratum_for(entry.study, role, common)
            named = [Invitee(label.strip(), stratum) for label in labels]
            invitees = named or [Invitee(None, stratum)] * (count or 1)
            beside = [{"label": one.label} for one in named]
            handout.print(roster.invite_all(entry, role, invitees), len(invitees), beside)
        if role == "device" and (small := roster.small_crowds(entry)):
            note(
                f"These combinations of groups have fewer than {SMALL_CROWD} participants so far. Groups "
                "travel with each report, so there a noisy report is easier to tie to a person:"
            )
            for stratum, size in small.items():
                note(f"  {size:2} with {groups_text(entry.study.stratum_categories(stratum))}")


@click.command(
    epilog=example(
        "veilband authority reissue deployment P-017",
        "veilband authority reissue deployment --participants lost.csv --links > links.csv",
    )
)
@folder_argument
@click.argument("participant", required=False)
@participants_option("Reissue for each row of this file. Every column comes back.")
@column_option
@study_option
@_handout_options
def reissue(folder: Path, handout: Handout, **choice: Any) -> None:
    """Move a participant to a new device, and print its invitation.

    PARTICIPANT is a label, an ID, or its latest invitation or link. The old one stops working at once. The
    new device keeps the identity, the level and the rounds already spent. This also readmits one who has left
    or was revoked.
    """
    with opened_roster(folder, handout.page_url) as roster:
        holders, beside = _chosen(roster, **choice)
        handout.check(holder.role for holder in holders)
        handout.print(roster.reissue_all(holders), len(holders), beside)


@click.command(
    epilog=example(
        "veilband authority revoke deployment P-017",
        "veilband authority revoke deployment --participants excluded.csv",
    )
)
@folder_argument
@click.argument("participant", required=False)
@participants_option("Revoke each row of this file.")
@column_option
@study_option
def revoke(folder: Path, **choice: Any) -> None:
    """Withdraw a participant's invitation or link, its credential and its live tickets, at once.

    PARTICIPANT is a label, an ID, or its latest invitation or link. Stored reports stay: they name nobody.
    """
    with opened_roster(folder) as roster:
        first, *others = roster.revoke_all(_chosen(roster, **choice)[0])
    note(f"Revoked {len(others) + 1:,} participants." if others else f"Revoked the participant {first.id}.")


def _chosen(
    roster: Roster, participant: str | None, participants: Path | None, column: str, study: str | None
) -> tuple[list[Holder], list[dict[str, object]]]:
    """Those whom a command names, and their columns if a file does."""
    from veilband.authority.people_file import PeopleFile

    if participant is not None and participants is None:
        return [roster.find(participant, study)], []
    if participants is None or participant is not None:
        raise click.UsageError("Give either PARTICIPANT or --participants.")
    file = PeopleFile(participants, column)
    with file.naming_lines():
        return roster.find_all(roster.registry.named(study), file.labels), file.rows()
