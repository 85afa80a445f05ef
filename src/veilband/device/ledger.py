"""The ledger: every read and write of a home. It never holds a true value."""

import datetime as dt
import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import Literal

import msgspec

from veilband.device.home import transaction
from veilband.device.spending import Kind, Spending, figure, replay
from veilband.errors import DataError, VeilbandError
from veilband.homes import StudyKey
from veilband.privacy.plan import Plan
from veilband.protocol.invitation import read_plan
from veilband.protocol.messages import Secret, new_credential
from veilband.study import Study
from veilband.study.document import parse_fraction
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
    """A hash of the invitation that was used."""

    @property
    def plan(self) -> Plan:
        return read_plan(self.plan_json)

    @property
    def study(self) -> Study:
        return self.plan.study


def parse_cap(cap: object) -> Fraction:
    if (amount := parse_fraction(cap)) is None:
        raise DataError(f"The cap cannot be {quoted(cap)}. Give a number that is not negative, such as 8.")
    return amount


class Ledger:
    """A home, on one of the wearer's days. Write only inside `transaction`."""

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
        found = {}
        for authority, name, plan, level, schedule, *rest in self._execute("SELECT * FROM memberships"):
            key = StudyKey(authority, name)
            found[key] = Membership(key, plan, level, tuple(msgspec.json.decode(schedule)), *rest)
        return found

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

    def begin_join(self, invitation: str) -> str:
        """The credential to enrol with: the same one however often the invitation is tried."""
        if (credential := self.saved_credential(invitation)) is None:
            credential = new_credential()
            self._execute("INSERT INTO unfinished_joins VALUES (?, ?)", (invitation, credential))
        return credential

    def finish_join(self, member: Membership, pin: str, total: Fraction, carried: Iterable[int]) -> None:
        """Promise a study its total. `carried` are rounds that the wearer's earlier devices spent."""
        key, plan, level, schedule, *rest = msgspec.structs.astuple(member)
        self._execute(
            "INSERT OR REPLACE INTO memberships VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, plan, level, msgspec.json.encode(schedule), *rest),
        )
        self._execute("DELETE FROM unfinished_joins WHERE invitation = ?", (member.invitation,))
        self._record("join", key, amount=total, pin=pin)
        for number in carried:
            self._record("spend", key, number, member.study.budget(level))
            self._record("carried", key, number)

    def spend(self, key: StudyKey, number: int, amount: Fraction, report: bytes) -> None:
        """Record a round's spend, and queue its noisy report."""
        self._record("spend", key, number, amount)
        self._execute("INSERT INTO queue VALUES (?, ?, ?, ?)", (*key, number, report))

    def queued(self, key: StudyKey) -> dict[int, bytes]:
        """The noisy reports that wait to be sent, earliest round first."""
        return dict(self._execute(f"SELECT round, report FROM queue {_OF_STUDY} ORDER BY round", key))

    def settle(self, key: StudyKey, number: int, kind: Literal["sent", "expired"]) -> bool:
        """Take a report off the queue. False if another process already has."""
        if found := self._execute(f"DELETE FROM queue {_OF_STUDY} AND round = ?", (*key, number)).rowcount:
            self._record(kind, key, number)
        return bool(found)

    def leave(self, key: StudyKey) -> None:
        for number in self.queued(key):
            self.settle(key, number, "expired")
        self._execute(f"DELETE FROM memberships {_OF_STUDY}", key)
        self._record("leave", key)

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
