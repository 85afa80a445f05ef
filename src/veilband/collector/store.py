"""Storing noisy reports, each slot's once, in the transaction that also counts them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from veilband.collector.release import admit
from veilband.collector.schema import archived_slots, archives, reports
from veilband.collector.statements import lookup
from veilband.collector.studies import StoredStudy, lock_studies
from veilband.privacy.reports import sift
from veilband.protocol import problems
from veilband.protocol.messages import Delivery
from veilband.service.batches import apply, insertion

STORED = Delivery("stored")
REPEAT = Delivery("repeat")

_MISFIT = Delivery("refused", problems.BAD_REPORT)
_CLOSED = Delivery("refused", problems.ROUND_CLOSED)

_ARCHIVES = lookup(archives, archives.c.study, archives.c.round)
_ARCHIVED_SLOTS = lookup(archived_slots)
_INSERT = insertion(*reports.c).on_conflict_do_nothing().returning(reports.c.slot)


class Arrival(NamedTuple):
    study: StoredStudy
    round: int
    slot: bytes
    report: bytes
    stratum: int = 0


def store(connection: sa.Connection, arrivals: Sequence[Arrival]) -> list[Delivery]:
    """Keep each slot's first report that fits its plan, and count it. This is one transaction."""
    by_study: defaultdict[StoredStudy, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        by_study[arrival.study].append(arrival)
    closed = lock_studies(connection, by_study)
    outcomes = {
        study: iter([_CLOSED] * len(own) if study.id in closed else _store_study(connection, study, own))
        for study, own in by_study.items()
    }
    return [next(outcomes[arrival.study]) for arrival in arrivals]


def _store_study(connection: sa.Connection, study: StoredStudy, arrivals: list[Arrival]) -> list[Delivery]:
    pruned = apply(connection, _ARCHIVES, list({(study.id, arrival.round) for arrival in arrivals}))
    parts, barred = Counter(row.round for row in pruned), {row.round for row in pruned if row.slots_lost}
    late = [(study.id, one.round, one.slot) for one in arrivals if one.round in parts]
    archived = {row.slot for row in apply(connection, _ARCHIVED_SLOTS, late)}
    decoded, fits = sift(study.plan, [arrival.report for arrival in arrivals])

    outcomes, rows, strata = [], [], range(study.plan.study.strata)
    first: dict[bytes, int] = {}
    for at, ((_, number, slot, report, stratum), fit) in enumerate(zip(arrivals, fits.tolist(), strict=True)):
        outcome = _CLOSED if number in barred else REPEAT if fit and stratum in strata else _MISFIT
        if outcome is REPEAT and slot not in archived and first.setdefault(slot, at) == at:
            rows.append((study.id, number, slot, report, stratum, parts.get(number, 0)))
        outcomes.append(outcome)

    fresh: defaultdict[tuple[int, int], list[bytes]] = defaultdict(list)
    # In the order of their slots, which forgets the order of arrival.
    for (slot,) in apply(connection, _INSERT, sorted(rows)):
        outcomes[first[slot]], arrival = STORED, arrivals[first[slot]]
        fresh[arrival.round, arrival.stratum].append(arrival.report)
    admit(connection, study, fresh, decoded)
    return outcomes
