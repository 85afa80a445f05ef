"""A participant's row, as the calls of devices and analysts read and change it."""

from collections.abc import Iterable
from datetime import date
from operator import attrgetter

import msgspec
import sqlalchemy as sa

from veilband.authority.schema import participants, studies
from veilband.service.batches import among, apply, batch_of

_people = participants.c


class FirstDraw(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    """The first report that a participant took a ticket for in a round. The first release sends no tag."""

    round: int
    level: int
    tag: bytes | None = None


read_draws = msgspec.json.Decoder(list[FirstDraw]).decode


class Record(msgspec.Struct, gc=False):
    """The columns of the same names. The last two are its study's."""

    id: int
    study: int
    role: str
    code: bytes
    credential: bytes | None
    stratum: int
    level: int | None
    joined_on: str | None
    consent: int | None
    consented_on: str | None
    left_on: str | None
    rounds: str
    minute: int
    taken: int
    device: str | None
    revision: int
    closed: bool


def as_day(text: str | None) -> date | None:
    return None if text is None else date.fromisoformat(text)


class Finder:
    """Finds the participants who are not revoked, by their hashed codes or credentials."""

    def __init__(self, column: str, lock: bool = False) -> None:
        self._column = column
        columns = ((_people if name in _people else studies.c)[name] for name in Record.__struct_fields__)
        self._statement = (
            sa.select(*columns)
            .join_from(participants, studies, _people.study == studies.c.id)
            .where(among(_people[column], sa.select(batch_of(_people[column]))), ~_people.revoked)
        )
        if lock:
            # Locks are taken in one order everywhere, so replicas cannot deadlock.
            self._statement = self._statement.order_by(_people.id).with_for_update(of=participants)

    def __call__(self, connection: sa.Connection, keys: Iterable[bytes]) -> dict[bytes, Record]:
        records = (Record(*row) for row in apply(connection, self._statement, [(key,) for key in keys]))
        return {getattr(record, self._column): record for record in records}


class Saver:
    """Writes some columns back, from the fields of those names."""

    def __init__(self, *columns: str) -> None:
        self._cells = attrgetter("id", *columns)
        batch = batch_of(_people.id, *(_people[name] for name in columns))
        values = {name: batch.c[name] for name in columns}
        self._statement = participants.update().where(_people.id == batch.c.id).values(values)

    def __call__(self, connection: sa.Connection, records: Iterable[object]) -> None:
        apply(connection, self._statement, list(map(self._cells, records)))


find_by_credential = Finder("credential")
lock_by_credential = Finder("credential", lock=True)
