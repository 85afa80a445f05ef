"""The ledger: every read and write of a home. It never holds a true value."""

import datetime as dt
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import Any

import msgspec

from veilband.device.home import transaction
from veilband.device.spending import Kind, Settled, Spending, figure, replay
from veilband.errors import DataError, VeilbandError
from veilband.homes import StudyKey
from veilband.privacy.plan import Plan
from veilband.protocol.exchanges import Draw
from veilband.protocol.invitation import read_plan
from veilband.protocol.joining import as_amended
from veilband.protocol.messages import Secret, StudyStanding
from veilband.study import Rounds, Study
from veilband.study.keys import parse_fraction
from veilband.text import quoted

_OF_STUDY = "WHERE authority = ? AND study = ?"


class Membership(Secret, frozen=True):
    """All that a device needs to take part in one study. Leaving deletes it."""

    key: StudyKey
    plan_json: bytes
    level: int
    schedule: tuple[int, ...]
    """The rounds drawn for this device. No server is told them."""
    participant: str
    collector: str
    ca: str | None
    credential: str
    invitation: str
    """The fingerprint of the invitation that was used."""
    joined: dt.date
    agreed: StudyStanding
    """The study's wording when the wearer agreed to it."""
    latest: StudyStanding
    """The same, as the authority last gave it."""

    @property
    def plan(self) -> Plan:
        return read_plan(self.plan_json)

    @property
    def study(self) -> Study:
        return as_amended(self.plan_json, self.latest.amended)

    @property
    def calendar(self) -> Rounds | None:
        """The dates of this wearer's rounds."""
        return self.study.rounds and self.study.rounds.of_wearer(self.joined)


class Departure(Secret, frozen=True):
    """What is kept of a membership until the authority has heard that the wearer left."""

    key: StudyKey
    credential: str
    ca: str | None


def parse_cap(cap: object) -> Fraction:
    if (amount := parse_fraction(cap)) is None:
        raise DataError(f"The cap cannot be {quoted(cap)}. Give a number that is not negative, such as 8.")
    return amount


class Ledger:
    """A home, on one of the wearer's days. Write only inside `transaction`.

    Whoever gives the connection makes each commit durable before the next request is sent.
    """

    def __init__(self, connection: sqlite3.Connection, today: dt.date) -> None:
        self._connection = connection
        self._execute = connection.execute
        self.today = today

    def transaction(self) -> AbstractContextManager[object]:
        return transaction(self._connection)

    def spending(self) -> Spending:
        return replay(
            self._execute("SELECT kind, authority, study, round, amount, pin FROM events ORDER BY number")
        )

    def memberships(self) -> dict[StudyKey, Membership]:
        members = map(_membership, self._execute("SELECT * FROM memberships"))
        return {member.key: member for member in members}

    def member(self, key: StudyKey) -> Membership:
        """A membership as it stands now, which another process may have changed."""
        if (member := self.memberships().get(key)) is None:
            raise VeilbandError(f"This home has left {quoted(key.name)}, so nothing was done.")
        return member

    def save(self, member: Membership) -> None:
        key, plan, level, schedule, *rest, joined, agreed, latest = msgspec.structs.astuple(member)
        encode = msgspec.json.encode
        row = (*key, plan, level, encode(schedule), *rest, str(joined), encode(agreed), encode(latest))
        self._execute(
            "INSERT OR REPLACE INTO memberships VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row
        )

    def set_cap(self, cap: Fraction) -> None:
        if cap < (total := self.spending().total()):
            raise VeilbandError(
                f"A cap of {figure(cap)} is below the {figure(total)} already spent or promised. "
                "Leaving a study frees what it has not spent."
            )
        self._record("cap", amount=cap)

    def saved_credential(self, invitation: str) -> str | None:
        """The credential that an earlier try with this invitation saved."""
        row = self._execute(
            "SELECT credential FROM unfinished_joins WHERE invitation = :hash "
            "UNION ALL SELECT credential FROM memberships WHERE invitation = :hash",
            {"hash": invitation},
        ).fetchone()
        return row[0] if row else None

    def begin_join(self, invitation: str, credential: str) -> str:
        """The credential to enrol with: the first one saved, however often the invitation is tried."""
        if saved := self.saved_credential(invitation):
            return saved
        self._execute("INSERT INTO unfinished_joins VALUES (?, ?)", (invitation, credential))
        return credential

    def finish_join(self, member: Membership, pin: str, total: Fraction) -> None:
        """Promise a study its total."""
        self.save(member)
        self._execute("DELETE FROM unfinished_joins WHERE invitation = ?", (member.invitation,))
        # Coming back by a link takes back a departure that was not yet told.
        self.forget_departure(member.credential)
        self._record("join", member.key, amount=total, pin=pin)

    def carry(self, key: StudyKey, amounts: Mapping[int, Fraction]) -> None:
        """Record the rounds that the wearer's other devices spent."""
        for number, amount in amounts.items():
            self._record("spend", key, number, amount)
            self._record("carried", key, number)

    def tighten(self, member: Membership, total: Fraction) -> None:
        self.save(member)
        self._record("tighten", member.key, amount=total)

    def spend(self, key: StudyKey, draw: Draw, amount: Fraction) -> None:
        """Record a round's spend, and queue its noisy report."""
        self._record("spend", key, draw.round, amount)
        self._execute("INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?)", (*key, *msgspec.structs.astuple(draw)))

    def queued(self, key: StudyKey) -> list[Draw]:
        """The noisy reports that wait to be sent, earliest round first."""
        rows = self._execute(f"SELECT round, report, tag, level FROM queue {_OF_STUDY} ORDER BY round", key)
        return [Draw(*row) for row in rows]

    def settle(self, key: StudyKey, number: int, kind: Settled) -> bool:
        """Take a report off the queue. False if another process already has."""
        if found := self._execute(f"DELETE FROM queue {_OF_STUDY} AND round = ?", (*key, number)).rowcount:
            self._record(kind, key, number)
        return bool(found)

    def close(self, key: StudyKey) -> None:
        """Free what a study that has ended did not spend."""
        self._record("close", key)

    def leave(self, key: StudyKey, departure: Departure | None = None) -> None:
        for draw in self.queued(key):
            self.settle(key, draw.round, "expired")
        self._execute(f"DELETE FROM memberships {_OF_STUDY}", key)
        self._record("leave", key)
        if departure:
            row = (*key, departure.credential, departure.ca)
            self._execute("INSERT OR IGNORE INTO departures VALUES (?, ?, ?, ?)", row)

    def departures(self) -> list[Departure]:
        rows = self._execute("SELECT * FROM departures")
        return [Departure(StudyKey(authority, name), *rest) for authority, name, *rest in rows]

    def forget_departure(self, credential: str) -> None:
        self._execute("DELETE FROM departures WHERE credential = ?", (credential,))

    def _record(
        self,
        kind: Kind,
        key: StudyKey | tuple[None, None] = (None, None),
        number: int | None = None,
        amount: Fraction | None = None,
        pin: str | None = None,
    ) -> None:
        self._execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (str(self.today), kind, *key, number, None if amount is None else str(amount), pin),
        )


def _membership(row: Sequence[Any]) -> Membership:
    authority, name, plan, level, schedule, *rest, joined, agreed, latest = row
    standings = [msgspec.json.decode(each, type=StudyStanding) for each in (agreed, latest)]
    later: list[Any] = [*rest, dt.date.fromisoformat(joined), *standings]
    return Membership(StudyKey(authority, name), plan, level, tuple(msgspec.json.decode(schedule)), *later)
