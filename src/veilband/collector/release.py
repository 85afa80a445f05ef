"""Which reports the estimates may use. Were they to move by one report, two answers would give it away.

A report waits until its round and stratum have `BATCH` that wait, or until its round closes. Only then does
it enter the tallies, and queries read nothing else. So any two answers differ by whole batches.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from veilband.collector import tallies
from veilband.collector.schema import waiting
from veilband.collector.statements import lookup, short_write, upsert
from veilband.collector.studies import StoredStudy, lock_studies
from veilband.privacy.entropy import Bytes
from veilband.privacy.plan import Plan
from veilband.privacy.reports import Reports, sift
from veilband.service.batches import apply
from veilband.service.database import Database
from veilband.stats.tally import Tally

BATCH = 20

_BATCHES_AT_ONCE = 16
_MOST_SECONDS = 20

_READ = lookup(waiting)
_WRITE = upsert(waiting.c.reports)

Batches = Mapping[tuple[int, int], list[bytes]]
"""Encoded reports, by round and stratum."""


def admit(connection: sa.Connection, study: StoredStudy, fresh: Batches, decoded: Reports) -> None:
    """Add new reports to those that wait, and release each batch that is full. The caller holds the lock.

    `decoded` has all the fresh reports, and perhaps repeats.
    """
    held = _batches(study, apply(connection, _READ, [(study.id, *key) for key in fresh]))
    full, changed = {}, []
    for key, reports in fresh.items():
        batch = reports + held.get(key, [])
        if len(batch) >= BATCH:
            full[key], batch = batch, []
        if batch or held.get(key):
            changed.append((study.id, *key, b"".join(sorted(batch))))
    apply(connection, _WRITE, changed)
    if len(full) == 1 and full == fresh and sum(map(len, full.values())) == len(decoded):
        # The usual case on a busy service, where decoding them again would cost a quarter of the time.
        ((number, stratum),) = full
        tallies.add(connection, study, {number: Tally.of(decoded, stratum)})
    else:
        tallies.add(connection, study, _by_round(study.plan, full))


def release_closed(database: Database, study: StoredStudy, closed_rounds: int) -> None:
    """Release all that waits in the first so many rounds. If that takes long, the next call goes on."""
    closed = (waiting.c.study == study.id) & (waiting.c.round < closed_rounds)
    some = (
        sa.select(*waiting.primary_key).where(closed).order_by(*waiting.primary_key).limit(_BATCHES_AT_ONCE)
    )
    take = waiting.delete().where(sa.tuple_(*waiting.primary_key).in_(some)).returning(waiting)
    deadline = time.monotonic() + _MOST_SECONDS
    while time.monotonic() < deadline:
        with database.reading() as connection:
            if connection.execute(some).first() is None:
                return
        with short_write(database) as connection:
            lock_studies(connection, [study])
            taken = _batches(study, connection.execute(take).all())
            tallies.add(connection, study, _by_round(study.plan, taken))


def count_waiting(
    connection: sa.Connection, study: StoredStudy, strata: Sequence[int] | None
) -> dict[int, int]:
    """By round, among some strata or all."""
    chosen = sa.select(waiting.c.round, sa.func.sum(sa.func.length(waiting.c.reports)))
    chosen = chosen.where(
        waiting.c.study == study.id, sa.true() if strata is None else waiting.c.stratum.in_(strata)
    )
    rows = connection.execute(chosen.group_by(waiting.c.round))
    return {number: length // study.plan.report_length for number, length in rows}


def waiting_tally(connection: sa.Connection, study: StoredStudy, number: int) -> Tally | None:
    """Of a round's waiting reports. None if some are damaged."""
    rows = connection.execute(
        sa.select(waiting).where(waiting.c.study == study.id, waiting.c.round == number)
    )
    batches = _batches(study, rows)
    tally = _by_round(study.plan, batches).get(number, Tally(study.plan))
    return tally if tally.reports == sum(map(len, batches.values())) else None


def retally(connection: sa.Connection, study: StoredStudy, number: int, whole: Tally) -> None:
    """Rebuild a round's tally from that of all its reports. Those that wait go on waiting."""
    rest = waiting_tally(connection, study, number)
    if rest is None or not tallies.replace_round(connection, study, number, whole, rest):
        # It is the record of what waits that is damaged.
        connection.execute(waiting.delete().where(waiting.c.study == study.id, waiting.c.round == number))
        tallies.replace_round(connection, study, number, whole, Tally(study.plan))


def tally_of(plan: Plan, encoded: Sequence[bytes] | Bytes, strata: Sequence[int] | Bytes) -> Tally:
    """Of the reports that fit the plan, each in its stratum."""
    reports, fits = sift(plan, encoded)
    if not plan.study.groups:
        return Tally.of(reports)
    return Tally.of(replace(reports, strata=np.asarray(strata, np.uint8)[fits]))


def _by_round(plan: Plan, batches: Batches) -> dict[int, Tally]:
    encoded: defaultdict[int, list[bytes]] = defaultdict(list)
    strata: defaultdict[int, list[int]] = defaultdict(list)
    for (number, stratum), reports in batches.items():
        encoded[number] += reports
        strata[number] += [stratum] * len(reports)
    return {number: tally_of(plan, encoded[number], strata[number]) for number in encoded}


def _batches(study: StoredStudy, rows: Iterable[Sequence[Any]]) -> Batches:
    length = study.plan.report_length
    return {
        (number, stratum): [joined[start : start + length] for start in range(0, len(joined), length)]
        for _, number, stratum, joined in rows
    }
