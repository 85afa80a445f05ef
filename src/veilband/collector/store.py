"""Storing noisy reports and their tallies in one transaction, and reading the tallies back."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert  # SQLite spells ON CONFLICT the same way.

from veilband.collector.schema import archives, reports, stripes, tallies
from veilband.collector.studies import StoredStudy
from veilband.privacy.reports import Reports, sift
from veilband.protocol import problems
from veilband.protocol.messages import Delivery
from veilband.protocol.problems import Refused
from veilband.service.batches import Row, apply, batch_of
from veilband.service.database import Database
from veilband.stats.tally import Counts, Tally

STORED = Delivery("stored")
REPEAT = Delivery("repeat")

_MISFIT = Delivery("refused", problems.BAD_REPORT)
_CLOSED = Delivery("refused", problems.ROUND_CLOSED)
_COUNT = np.dtype("<i8")
_ROWS_AT_ONCE = 1024

_TAKE_STRIPE = sa.select(stripes).order_by(stripes.c.stripe).limit(1).with_for_update(skip_locked=True)
_rounds = batch_of(archives.c.study, archives.c.round)
_ARCHIVED = sa.select(_rounds).join(
    archives, sa.and_(*(column == archives.c[column.name] for column in _rounds.c))
)
_arrived = batch_of(*reports.c)
_INSERT = (
    insert(reports)
    .from_select(list(reports.c), sa.select(_arrived).where(sa.true()))
    .on_conflict_do_nothing()
    .returning(reports.c.slot)
)
_keys = batch_of(*tallies.primary_key)
_READ_COUNTS = sa.select(tallies).join(
    _keys, sa.and_(*(column == tallies.c[column.name] for column in _keys.c))
)
_counted = batch_of(*tallies.c)
_upsert = insert(tallies).from_select(list(tallies.c), sa.select(_counted).where(sa.true()))
_WRITE_COUNTS = _upsert.on_conflict_do_update(
    index_elements=list(tallies.primary_key), set_={"counts": _upsert.excluded.counts}
)


class Arrival(NamedTuple):
    study: StoredStudy
    round: int
    slot: bytes
    report: bytes


def store(connection: sa.Connection, arrivals: Sequence[Arrival]) -> list[Delivery]:
    """Keep each slot's first report that fits its plan, and count it. This is one transaction."""
    by_round: defaultdict[tuple[StoredStudy, int], list[int]] = defaultdict(list)
    for at, arrival in enumerate(arrivals):
        by_round[arrival[:2]].append(at)
    outcomes = [_MISFIT] * len(arrivals)
    if not (free := connection.execute(_TAKE_STRIPE).all()):
        raise Refused(problems.BUSY)
    archived = apply(connection, _ARCHIVED, [(study.id, number) for study, number in by_round])
    sifted: dict[tuple[StoredStudy, int], Reports] = {}
    first: dict[bytes, int] = {}
    rows: list[Row] = []
    for (study, number), members in by_round.items():
        if (study.id, number) in archived:
            for at in members:
                outcomes[at] = _CLOSED
            continue
        sifted[study, number], fits = sift(study.plan, [arrivals[at].report for at in members])
        for at, fit in zip(members, fits.tolist(), strict=True):
            if fit:
                _, _, slot, report = arrivals[at]
                outcomes[at] = REPEAT
                if first.setdefault(slot, at) == at:
                    rows.append((study.id, number, slot, report))
    # In the order of their slots: that forgets the order of arrival, and replicas cannot deadlock.
    rows.sort()
    for (slot,) in apply(connection, _INSERT, rows):
        outcomes[first[slot]] = STORED
    added: dict[Row, Counts] = {}
    for (study, number), fitting in sifted.items():
        fresh = [arrivals[at].report for at in by_round[study, number] if outcomes[at] is STORED]
        tally = Tally.of(fitting if len(fresh) == len(fitting) else sift(study.plan, fresh)[0])
        added |= {(study.id, number, question, *free[0]): counts for question, counts in tally.counts.items()}
    for row in apply(connection, _READ_COUNTS, list(added)):
        added[row[:-1]] += np.frombuffer(row[-1], _COUNT)
    changed = [(*key, counts.astype(_COUNT, copy=False).tobytes()) for key, counts in added.items()]
    apply(connection, _WRITE_COUNTS, changed)
    return outcomes


def read_tally(connection: sa.Connection, study: StoredStudy, rounds: range) -> tuple[Tally, int]:
    """The tally of some rounds, pooled, and how many of them have reports."""
    chosen = sa.select(tallies.c.round, tallies.c.question, tallies.c.counts).where(
        tallies.c.study == study.id, tallies.c.round >= rounds.start, tallies.c.round < rounds.stop
    )
    counts: dict[int, Counts] = {}
    seen = set()
    for rows in connection.execute(chosen.execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
        parts = defaultdict(list)
        for number, question, part in rows:
            seen.add(number)
            parts[question].append(part)
        for question, found in parts.items():
            total = np.frombuffer(b"".join(found), _COUNT).reshape(len(found), -1).sum(axis=0)
            counts[question] = total + counts.get(question, 0)
    return Tally(study.plan, counts), len(seen)


def replace_tally(connection: sa.Connection, study: StoredStudy, number: int, tally: Tally) -> None:
    """Set a round's tally. The caller holds off uploads."""
    connection.execute(tallies.delete().where(tallies.c.study == study.id, tallies.c.round == number))
    for question, counts in tally.counts.items():
        row = (study.id, number, question, 0, counts.astype(_COUNT).tobytes())
        connection.execute(tallies.insert().values(row))


def hold_off_uploads(connection: sa.Connection) -> None:
    """Wait out every writer, and keep new ones away until this transaction ends."""
    connection.execute(sa.select(stripes).order_by(stripes.c.stripe).with_for_update())


def close_round(database: Database, study: StoredStudy, number: int) -> None:
    """Make a round take no more reports, on any replica, from the moment that this returns."""
    with database.writing() as connection:
        hold_off_uploads(connection)
        connection.execute(insert(archives).values(study=study.id, round=number).on_conflict_do_nothing())
