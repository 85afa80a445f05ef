"""The study lead's work: inviting, replacing, removing and listing participants."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import TypeVar

import sqlalchemy as sa

from veilband.authority.invitations import (
    HOLDERS,
    LABEL,
    AnyRole,
    Holder,
    Invitations,
    Invitee,
    by_label,
    checked_label,
    contradiction,
)
from veilband.authority.progress import participant_of, progress_of, small_crowds
from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import hashed, participants
from veilband.errors import DataError, VeilbandError
from veilband.protocol.coordination import Invited, Participant, Progress
from veilband.protocol.invitation import PREFIX, Invitation
from veilband.service.database import Database
from veilband.service.settings import Folder
from veilband.study import Study
from veilband.study.rounds import today
from veilband.text import listed, quoted

T = TypeVar("T")

# Each part is one short transaction, so that a running service is not kept waiting.
_PART = 2000
_IDENTITY = re.compile("p([0-7][0-9a-f]{15})")
_SEE_STATUS = "List labels and IDs with `veilband authority status DIR --participants`."

_people = participants.c


class EntryError(DataError):
    """A fault in one entry of a list. Nothing was stored."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


def stratum_for(study: Study, role: AnyRole, groups: Mapping[str, object]) -> int:
    """Every device has a category in each of the study's groups, and no other role has any."""
    if role != "device":
        if groups:
            raise DataError("Only devices have groups. Leave them out.")
        return 0
    given = set(map(study.group, groups))
    if lacking := [group.name for group in study.groups if group not in given]:
        raise DataError(
            f"Each participant of {quoted(study.name)} needs a category in {listed(lacking)}. Give a file "
            f"with --participants, or --group {lacking[0]}=CATEGORY (in Python, groups=)."
        )
    return study.stratum(groups)


class Roster:
    def __init__(self, folder: Folder, database: Database) -> None:
        self.registry = Registry(folder, database)
        self._invitations = Invitations(self.registry, folder.settings)
        self._database = database

    def invite(
        self,
        entry: Registered,
        role: AnyRole,
        labels: Sequence[str | None],
        groups: Mapping[str, object] | None = None,
    ) -> list[str]:
        """The invitations of participants who all have the same groups."""
        stratum = stratum_for(entry.study, role, groups or {})
        invited = self.invite_all(entry, role, [Invitee(label, stratum) for label in labels])
        return [one.invitation for one in invited if one.invitation]

    def invite_all(self, entry: Registered, role: AnyRole, invitees: Sequence[Invitee]) -> Iterator[Invited]:
        """Check everyone, then store each before it is given. A label invited before keeps its invitation."""
        if entry.closed and role == "device":
            raise VeilbandError(f"The study {quoted(entry.study.name)} is closed, so nobody can join it.")
        labels = [one.label for one in invitees if one.label is not None]
        for label, count in Counter(map(checked_label, labels)).items():
            if count > 1:
                raise DataError(f"The label {quoted(label)} is given {count} times. Give each once.")
        known = self._by_label(entry, labels)
        for at, one in enumerate(invitees):
            if one.label in known and (cause := contradiction(entry, known[one.label], role, one.stratum)):
                raise EntryError(at, cause)
        return self._in_parts(
            lambda connection, part: self._invitations.invite(connection, entry, role, part), invitees
        )

    def find(self, who: str, study: str | None = None) -> Holder:
        """One participant, by its label, its ID, or its latest invitation or link."""
        who = who.strip()
        same = _people.label == who if LABEL.fullmatch(who) else sa.false()
        if match := _IDENTITY.fullmatch(who):
            same |= _people.id == int(match[1], 16)
        elif who.rpartition("#")[2].startswith(PREFIX):
            same, who = _people.code == hashed(Invitation.decode(who).code), "that invitation"
        if study is not None:
            same &= _people.study == self.registry.named(study).id
        with self._database.reading() as connection:
            found = connection.execute(HOLDERS.where(same)).all()
        if not found:
            raise VeilbandError(f"No participant matches {quoted(who)}. {_SEE_STATUS}")
        if len(found) > 1:
            raise VeilbandError(f"{quoted(who)} is in several studies. Name one with --study.")
        return Holder(*found[0])

    def find_all(self, entry: Registered, labels: Sequence[str]) -> list[Holder]:
        known = self._by_label(entry, labels)
        for at, label in enumerate(labels):
            if label not in known:
                raise EntryError(at, f"No participant has the label {quoted(label)}. {_SEE_STATUS}")
        return [known[label] for label in labels]

    def reissue_all(self, holders: Sequence[Holder]) -> Iterator[Invited]:
        """New invitations for the same identities, levels and spent rounds. The old devices stop working."""
        return self._in_parts(self._invitations.reissue, holders)

    def revoke_all(self, holders: Sequence[Holder]) -> list[Invited]:
        return list(self._in_parts(self._invitations.revoke, holders))

    def progress(self, entry: Registered) -> Progress:
        with self._database.reading() as connection:
            return progress_of(connection, entry)

    def small_crowds(self, entry: Registered) -> dict[int, int]:
        with self._database.reading() as connection:
            return small_crowds(connection, entry)

    def participants(self, entry: Registered, day: date | None = None) -> Iterator[Participant]:
        day = day or today()
        everyone = sa.select(participants).where(_people.study == entry.id)
        ordered = everyone.order_by(_people.role, _people.label.nulls_last(), _people.id)
        with self._database.reading() as connection:
            for row in connection.execute(ordered.execution_options(yield_per=_PART)):
                yield participant_of(row, entry, day)

    def _by_label(self, entry: Registered, labels: Sequence[str]) -> dict[str | None, Holder]:
        with self._database.reading() as connection:
            return by_label(connection, entry.id, labels)

    def _in_parts(
        self, work: Callable[[sa.Connection, Sequence[T]], list[Holder]], items: Sequence[T]
    ) -> Iterator[Invited]:
        for start in range(0, len(items), _PART):
            with self._database.writing() as connection:
                holders = work(connection, items[start : start + _PART])
            yield from map(self._invitations.show, holders)


@contextmanager
def open_roster(folder: Folder) -> Iterator[Roster]:
    with Database(folder) as database:
        yield Roster(folder, database)
