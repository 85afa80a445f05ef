"""The study lead's work: inviting, replacing and removing participants, and seeing how far they are."""

import os
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import msgspec
import sqlalchemy as sa

from veilband.authority.registry import Registered, Registry
from veilband.authority.schema import hashed, identity, participants, tickets
from veilband.errors import VeilbandError
from veilband.protocol.invitation import PREFIX, Invitation
from veilband.protocol.messages import CODE_BYTES, Role
from veilband.service.database import Database
from veilband.service.settings import Folder
from veilband.study.limits import NAME_LENGTH
from veilband.text import quoted

# Each part is one short transaction, so that a running service is not kept waiting.
_PART = 2000
_LABEL = re.compile(rf"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{NAME_LENGTH}}}")
_IDENTITY = re.compile("p([0-7][0-9a-f]{15})")

_people = participants.c


@dataclass(frozen=True)
class Participant:
    id: str
    label: str | None
    role: str
    state: str
    rounds: tuple[int, ...]
    device: str | None


@dataclass(frozen=True)
class RoundProgress:
    round: int
    first_day: date | None
    last_day: date | None
    ticketed: int


@dataclass(frozen=True)
class Progress:
    """Counts of devices, but for `analysts`. Those revoked count only as that, and in their rounds."""

    study: str
    invited: int
    joined: int
    revoked: int
    analysts: int
    rounds: tuple[RoundProgress, ...]


class Roster:
    def __init__(self, folder: Folder, database: Database) -> None:
        self.registry = Registry(folder, database)
        self._url = folder.settings.url
        self._database = database

    def invite(self, entry: Registered, role: Role, labels: Sequence[str | None]) -> Iterator[str]:
        """An invitation for each label. Each is stored before it is given, and cannot be shown again."""
        self._check_labels(entry, [label for label in labels if label is not None])
        return self._invitations(entry, role, labels)

    def _invitations(self, entry: Registered, role: Role, labels: Sequence[str | None]) -> Iterator[str]:
        for start in range(0, len(labels), _PART):
            codes = {os.urandom(CODE_BYTES): label for label in labels[start : start + _PART]}
            rows = [
                {"id": secrets.randbits(63), "label": label, "code": hashed(code)}
                for code, label in codes.items()
            ]
            with self._database.writing() as connection:
                connection.execute(participants.insert().values(study=entry.id, role=role), rows)
            yield from (Invitation(self._url, role, code, entry.pin).encode() for code in codes)

    def _check_labels(self, entry: Registered, labels: Sequence[str]) -> None:
        for label, count in Counter(labels).items():
            if not _LABEL.fullmatch(label):
                raise VeilbandError(
                    f"The label {quoted(label)} must be one line of 1 to {NAME_LENGTH} characters. Change it."
                )
            if count > 1:
                raise VeilbandError(f"The label {quoted(label)} is given {count} times. Give each once.")
        with self._database.reading() as connection:
            for start in range(0, len(labels), _PART):
                same = (_people.study == entry.id) & _people.label.in_(labels[start : start + _PART])
                if taken := connection.scalar(sa.select(_people.label).where(same).limit(1)):
                    raise VeilbandError(
                        f"{quoted(taken)} is invited to {quoted(entry.study.name)} already, so nobody was "
                        "invited now. Leave that label out, or use `veilband authority reissue` for it."
                    )

    def reissue(self, who: str, study: str | None = None) -> str:
        """A new invitation for the same identity, level and spent rounds. The old device stops working."""
        code = os.urandom(CODE_BYTES)
        row = self._cut_off(who, study, code=hashed(code), credential=None, revoked=False)
        return Invitation(self._url, row.role, code, self.registry[row.study].pin).encode()

    def revoke(self, who: str, study: str | None = None) -> str:
        return identity(self._cut_off(who, study, revoked=True).id)

    def _cut_off(self, who: str, study: str | None, **change: object) -> Any:
        """Change one participant, found by label, ID or invitation, and delete its live tickets."""
        who = who.strip()
        same = _people.label == who if _LABEL.fullmatch(who) else sa.false()
        if match := _IDENTITY.fullmatch(who):
            same |= _people.id == int(match[1], 16)
        elif who.startswith(PREFIX):
            same, who = _people.code == hashed(Invitation.decode(who).code), "that invitation"
        if study is not None:
            same &= _people.study == self.registry.named(study).id
        with self._database.writing() as connection:
            found = connection.execute(sa.select(participants).where(same).with_for_update()).all()
            if len(found) != 1:
                raise VeilbandError(
                    f"{quoted(who)} is in several studies. Name one with --study."
                    if found
                    else f"No participant matches {quoted(who)}. "
                    "List labels and IDs with `veilband authority status DIR --participants`."
                )
            connection.execute(participants.update().where(_people.id == found[0].id).values(change))
            connection.execute(tickets.delete().where(tickets.c.participant == found[0].id))
        return found[0]

    def progress(self, entry: Registered) -> Progress:
        kind = (_people.role, _people.revoked, _people.credential.is_not(None), _people.rounds)
        kinds = sa.select(*kind, sa.func.count()).where(_people.study == entry.id).group_by(*kind)
        counts: Counter[str] = Counter()
        ticketed = [0] * entry.study.round_count
        with self._database.reading() as connection:
            for role, revoked, joined, rounds, count in connection.execute(
                kinds.execution_options(yield_per=_PART)
            ):
                if role == "analyst":
                    counts["analysts"] += 0 if revoked else count
                else:
                    counts["revoked" if revoked else "joined" if joined else "waiting"] += count
                for number in msgspec.json.decode(rounds):
                    ticketed[number] += count
        invited = counts["waiting"] + counts["joined"]
        calendar = entry.study.rounds
        by_round = tuple(
            RoundProgress(at, calendar.first_day(at), calendar.last_day(at), count)
            if calendar
            else RoundProgress(at, None, None, count)
            for at, count in enumerate(ticketed)
        )
        return Progress(
            entry.study.name, invited, counts["joined"], counts["revoked"], counts["analysts"], by_round
        )

    def participants(self, entry: Registered) -> Iterator[Participant]:
        everyone = sa.select(participants).where(_people.study == entry.id)
        ordered = everyone.order_by(_people.role, _people.label.nulls_last(), _people.id)
        with self._database.reading() as connection:
            for row in connection.execute(ordered.execution_options(yield_per=_PART)):
                state = "revoked" if row.revoked else "joined" if row.credential else "invited"
                rounds = tuple(msgspec.json.decode(row.rounds))
                yield Participant(identity(row.id), row.label, row.role, state, rounds, row.device)


@contextmanager
def open_roster(folder: Folder) -> Iterator[Roster]:
    with Database(folder) as database:
        yield Roster(folder, database)
