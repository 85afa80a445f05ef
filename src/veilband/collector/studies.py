"""The plans that the collector keeps, so that its database alone gives the estimates."""

from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from veilband.collector.schema import studies
from veilband.privacy.plan import Plan
from veilband.protocol.messages import pin_of
from veilband.service.database import Database


@dataclass(frozen=True, eq=False)
class StoredStudy:
    id: int
    pin: bytes
    plan: Plan


def stored_studies(database: Database, pin: bytes | None = None) -> list[StoredStudy]:
    chosen = sa.select(studies).where(sa.true() if pin is None else studies.c.pin == pin)
    with database.reading() as connection:
        rows = connection.execute(chosen.order_by(studies.c.id)).all()
    return [StoredStudy(row.id, row.pin, Plan.from_json(row.plan)) for row in rows]


def store_study(database: Database, plan: bytes) -> StoredStudy:
    Plan.from_json(plan)
    with database.writing() as connection:
        connection.execute(insert(studies).values(pin=pin_of(plan), plan=plan).on_conflict_do_nothing())
    return stored_studies(database, pin_of(plan))[0]
