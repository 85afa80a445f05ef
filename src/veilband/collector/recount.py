"""Rebuilding the tallies from the noisy reports alone. Tallies add, so this is one map and one sum."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from veilband.collector.report_files import ReportFile
from veilband.collector.rounds import StoredRound, kept_tally, stored_reports
from veilband.collector.store import hold_off_uploads, replace_tally
from veilband.errors import ReportError, VeilbandError, needs_extra
from veilband.privacy.reports import sift
from veilband.protocol.invitation import read_plan
from veilband.stats.tally import Counts, Tally
from veilband.text import quoted

_CONNECT_SECONDS = 10

Advance = Callable[[int], None]
"""Takes the number of reports just done."""


@dataclass(frozen=True)
class RoundCheck:
    study: str
    round: int
    source: Literal["database", "archive"]
    reports: int
    tallied: int | None
    result: Literal["agrees", "differs", "damaged", "repaired"]
    damage: str | None


class _Part(NamedTuple):
    """Some reports to count: themselves, or a file and the number of a block in it."""

    plan: bytes
    reports: list[bytes] | tuple[Path, int]


class _Counted(NamedTuple):
    counts: dict[int, Counts]
    misfits: int


@dataclass(frozen=True, eq=False)
class _Claim:
    """What one snapshot of the database says about a round."""

    round: StoredRound
    tally: Tally | None
    archived: bool
    damage: str | None = None


_Jobs = Iterable[tuple[_Claim, _Part]]
_Sums = Iterator[tuple[_Claim, _Counted]]
Counter = Callable[[_Jobs], _Sums]


def count_here(jobs: _Jobs) -> _Sums:
    return ((claim, _count(part)) for claim, part in jobs)


def recount(rounds: list[StoredRound], counter: Counter, advance: Advance) -> list[RoundCheck]:
    """Compare each round's tally with its reports. Both come from one snapshot, so uploads may go on."""

    def jobs() -> _Jobs:
        for one in rounds:
            with one.database.reading() as connection:
                yield from _jobs(connection, one)

    return [check for check, _ in _checks(counter(jobs()), advance)]


def repair(one: StoredRound, counter: Counter, advance: Advance) -> RoundCheck:
    """Replace a round's tally with the count of its reports. Uploads are told to retry meanwhile."""
    with one.database.writing() as connection:
        hold_off_uploads(connection)
        ((check, tally),) = _checks(counter(_jobs(connection, one)), advance)
        if check.result != "differs":
            return check
        replace_tally(connection, one.study, one.number, tally)
    return replace(check, result="repaired")


@contextmanager
def dask_counter(address: str) -> Iterator[Counter]:
    """Count on a cluster. Its workers open the archive themselves, and are sent the database's reports."""
    with needs_extra("dask"):
        from distributed import Client
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError):
        raise VeilbandError(
            f"No Dask scheduler answers at {quoted(address)}. Give its address, such as tls://dask.lan:8786."
        ) from None

    def outcome(claim: _Claim, future: Any) -> tuple[_Claim, _Counted]:
        try:
            return claim, future.result()
        except Exception as error:
            raise VeilbandError(
                f"The Dask cluster failed on {claim.round} ({error}). Each worker needs this release of "
                "Veilband, and the archive's folder at the same path."
            ) from None

    def count_there(jobs: _Jobs) -> _Sums:
        pending: deque[tuple[_Claim, Any]] = deque()
        for claim, part in jobs:
            pending.append((claim, client.submit(_Task(part), pure=False)))
            # Enough to keep every thread busy, and no more: memory stays bounded.
            if len(pending) > 2 * threads:
                yield outcome(*pending.popleft())
        while pending:
            yield outcome(*pending.popleft())

    with client:
        if not (threads := sum(client.nthreads().values())):
            raise VeilbandError(f"The Dask cluster at {quoted(address)} has no workers. Start some.")
        yield count_there


@dataclass(frozen=True, repr=False)
class _Task:
    """Dask neither looks inside this nor can log what it holds."""

    part: _Part

    def __call__(self) -> _Counted:
        return _count(self.part)


def _jobs(connection: sa.Connection, one: StoredRound) -> _Jobs:
    parts: Iterable[list[bytes] | tuple[Path, int]] = ()
    tally = kept_tally(connection, one)
    try:
        file = one.archived(connection)
    except ReportError as error:
        claim = _Claim(one, tally, archived=True, damage=str(error))
    else:
        claim = _Claim(one, tally, archived=file is not None)
        parts = [(file.path, at) for at in range(file.blocks)] if file else stored_reports(connection, one)
    plan = one.study.plan.to_json()
    # The empty part gets a check also for a round that has no reports.
    return ((claim, _Part(plan, reports)) for reports in chain([[]], parts))


_open_file = lru_cache(maxsize=1)(ReportFile)


def _count(part: _Part) -> _Counted:
    plan, found = read_plan(part.plan), part.reports
    reports, fits = sift(
        plan, found if isinstance(found, list) else _open_file(found[0]).block(found[1]).encoded
    )
    return _Counted(dict(Tally.of(reports).counts), len(fits) - len(reports))


def _checks(sums: _Sums, advance: Advance) -> Iterator[tuple[RoundCheck, Tally]]:
    for claim, own in groupby(sums, lambda pair: pair[0]):
        plan = claim.round.study.plan
        tally, misfits = Tally(plan), 0
        for _, counted in own:
            more = Tally(plan, counted.counts)
            tally, misfits = tally + more, misfits + counted.misfits
            advance(more.reports)
        damage = claim.damage
        if misfits:
            damage = f"{misfits:,} of its reports do not fit the plan. Restore the database from a backup."
        check = RoundCheck(
            study=plan.study.name,
            round=claim.round.number,
            source="archive" if claim.archived else "database",
            reports=tally.reports,
            tallied=claim.tally.reports if claim.tally else None,
            result="damaged" if damage else "agrees" if tally == claim.tally else "differs",
            damage=damage,
        )
        yield check, tally
