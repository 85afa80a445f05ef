"""Rebuilding the tallies from the noisy reports alone. Tallies add, so this is one map and one sum."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from veilband.collector import tallies
from veilband.collector.release import retally, tally_of
from veilband.collector.report_files import ReportFile
from veilband.collector.rounds import Chunk, StoredRound
from veilband.collector.schema import reports
from veilband.collector.studies import lock_studies
from veilband.errors import ReportError, VeilbandError, needs_extra
from veilband.progress import Advance
from veilband.protocol.invitation import read_plan
from veilband.stats.tally import Counts, Tally
from veilband.text import quoted

_CONNECT_SECONDS = 10
_open_file = lru_cache(maxsize=1)(ReportFile)


@dataclass(frozen=True)
class RoundCheck:
    study: str
    round: int | None
    """None for the sums over a study's rounds and strata."""
    source: Literal["database", "archive"]
    reports: int
    tallied: int | None
    result: Literal["agrees", "differs", "damaged", "repaired"]
    damage: str | None


class _Counted(NamedTuple):
    strata: Mapping[int, Mapping[int, Counts]]
    misfits: int


@dataclass(frozen=True, repr=False)
class _Piece:
    """Some reports to count: themselves, or a file and the number of a block in it.

    Dask neither looks inside this nor can log what it holds.
    """

    plan: bytes
    reports: Chunk | tuple[Path, int]

    def __call__(self) -> _Counted:
        found = self.reports
        source = found if isinstance(found, Chunk) else _open_file(found[0]).block(found[1])
        tally = tally_of(read_plan(self.plan), source.encoded, source.strata)
        return _Counted(tally.strata, len(source.encoded) - tally.reports)


@dataclass(frozen=True, eq=False)
class _Claim:
    """What one snapshot of the database says about a round."""

    round: StoredRound
    tally: Tally | None
    archived: bool
    damage: str | None = None


_Jobs = Iterable[tuple[_Claim, _Piece]]
_Sums = Iterator[tuple[_Claim, _Counted]]
Counter = Callable[[_Jobs], _Sums]


def count_here(jobs: _Jobs) -> _Sums:
    return ((claim, piece()) for claim, piece in jobs)


def recount(rounds: list[StoredRound], counter: Counter, advance: Advance) -> list[RoundCheck]:
    """Compare each round's tally with its reports. Both come from one snapshot, so uploads may go on."""

    def jobs() -> _Jobs:
        for one in rounds:
            with one.database.reading() as connection:
                yield from _jobs(connection, one)

    return [check for check, _ in _checks(counter(jobs()), advance)]


def repair(one: StoredRound, counter: Counter, advance: Advance) -> RoundCheck:
    """Replace a round's tally with the count of its reports. Uploads wait meanwhile, or retry."""
    with one.database.writing() as connection:
        lock_studies(connection, [one.study])
        ((check, tally),) = _checks(counter(_jobs(connection, one)), advance)
        if check.result != "differs":
            return check
        retally(connection, one.study, one.number, tally)
    return replace(check, result="repaired")


def check_sums(rounds: list[StoredRound], repairing: bool) -> Iterator[RoundCheck]:
    """For rounds whose own tallies are right, a check for each study whose sums of them are not."""
    for study, own in groupby(rounds, lambda one: one.study):
        its_rounds = list(own)
        with (database := its_rounds[0].database).reading() as connection:
            if tallies.sums_agree(connection, study):
                continue
        if repairing:
            with database.writing() as connection:
                lock_studies(connection, [study])
                tallies.replace_sums(connection, study)
        count, name = sum(one.tallied() for one in its_rounds), study.plan.study.name
        yield RoundCheck(name, None, "database", count, None, "repaired" if repairing else "differs", None)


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
        for claim, piece in jobs:
            pending.append((claim, client.submit(piece, pure=False)))
            # Enough to keep every thread busy, and no more: memory stays bounded.
            if len(pending) > 2 * threads:
                yield outcome(*pending.popleft())
        while pending:
            yield outcome(*pending.popleft())

    with client:
        if not (threads := sum(client.nthreads().values())):
            raise VeilbandError(f"The Dask cluster at {quoted(address)} has no workers. Start some.")
        yield count_there


def _jobs(connection: sa.Connection, one: StoredRound) -> _Jobs:
    pieces: Iterable[Chunk | tuple[Path, int]] = ()
    tally = one.kept_tally(connection)
    try:
        files = one.files(connection)
    except ReportError as error:
        claim = _Claim(one, tally, archived=True, damage=str(error))
    else:
        claim = _Claim(one, tally, archived=bool(files))
        blocks = [(file.path, at) for file in files for at in range(file.blocks)]
        pieces = chain(blocks, one.chunks(connection, reports.c.part >= len(files)))
    # With the empty piece, even a round that has no reports is checked.
    return ((claim, _Piece(one.study.plan_json, piece)) for piece in chain([Chunk([], [])], pieces))


def _checks(sums: _Sums, advance: Advance) -> Iterator[tuple[RoundCheck, Tally]]:
    for claim, own in groupby(sums, lambda pair: pair[0]):
        plan = claim.round.study.plan
        tally, misfits = Tally(plan), 0
        for _, counted in own:
            more = Tally(plan, counted.strata)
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
