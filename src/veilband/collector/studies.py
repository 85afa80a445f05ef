"""The plans that the collector keeps, so that its database alone gives the estimates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from veilband.collector.pages import Pages
from veilband.collector.schema import studies
from veilband.privacy.plan import Plan
from veilband.protocol.invitation import read_plan
from veilband.protocol.messages import pin_of
from veilband.service.batches import among, apply, batch_of
from veilband.service.database import Database

_LOCK = (
    sa.select(studies.c.id, studies.c.closed)
    .where(among(studies.c.id, sa.select(batch_of(studies.c.id))))
    .order_by(studies.c.id)
    .with_for_update()
)


@dataclass(frozen=True, eq=False)
class StoredStudy:
    id: int
    pin: bytes
    plan: Plan
    plan_json: bytes

    @cached_property
    def pages(self) -> Pages:
        return Pages(self.plan)


def stored_studies(database: Database, pin: bytes | None = None) -> list[StoredStudy]:
    chosen = sa.select(studies).where(sa.true() if pin is None else studies.c.pin == pin)
    with database.reading() as connection:
        rows = connection.execute(chosen.order_by(studies.c.id)).all()
    return [StoredStudy(row.id, row.pin, read_plan(row.plan), row.plan) for row in rows]


def store_study(database: Database, plan: bytes) -> StoredStudy:
    read_plan(plan)
    with database.writing() as connection:
        connection.execute(insert(studies).values(pin=pin_of(plan), plan=plan).on_conflict_do_nothing())
    return stored_studies(database, pin_of(plan))[0]


def lock_studies(connection: sa.Connection, chosen: Iterable[StoredStudy]) -> set[int]:
    """Keep other writers off these studies until the transaction ends. Gives the IDs of the closed ones."""
    return {number for number, closed in apply(connection, _LOCK, [(one.id,) for one in chosen]) if closed}


def close_study(database: Database, study: StoredStudy) -> None:
    """Make a study take no more reports, on any replica, from the moment that this returns."""
    still_open = (studies.c.id == study.id) & ~studies.c.closed
    with database.reading() as connection:
        if not connection.scalar(sa.select(sa.exists().where(still_open))):
            return
    with database.writing() as connection:
        connection.execute(studies.update().where(still_open).values(closed=True))
