"""What the collector holds of a round: its tally, and its reports in the database and in the archive."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import file_digest
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from veilband.collector import tallies
from veilband.collector.release import waiting_tally
from veilband.collector.report_files import ReportFile
from veilband.collector.schema import archives, reports, waiting
from veilband.collector.studies import StoredStudy
from veilband.errors import ReportError
from veilband.service.database import Database
from veilband.stats.tally import Tally
from veilband.text import quoted

_CHUNK_BYTES = 2**23
_CHUNK_ROWS = 2**17
# Few enough rows that they are freed before the garbage collector looks at them, which halves the time.
_FETCH_ROWS = 512


class Chunk(NamedTuple):
    """Reports as the database has them, and each one's stratum."""

    encoded: list[bytes]
    strata: list[int]


@dataclass(frozen=True)
class StoredRound:
    database: Database
    archive: Path
    study: StoredStudy
    number: int

    def __str__(self) -> str:
        return f"round {self.number} of {quoted(self.study.plan.study.name)}"

    def rows_in(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.study == self.study.id) & (table.c.round == self.number)

    def files(self, connection: sa.Connection) -> list[ReportFile]:
        """The parts of its archive, checked against their hashes. Each has all the reports of its part."""
        recorded = sa.select(archives).where(self.rows_in(archives), archives.c.file.is_not(None))
        found = []
        for row in connection.execute(recorded.order_by(archives.c.part)).all():
            if not (path := self.archive / row.file).is_file():
                raise ReportError(f"{path} is missing. Restore it, or name its folder with --archive.")
            if sha256_of(path) != row.sha256:
                raise ReportError(f"{path} has changed since it was written. Restore it from a backup.")
            found.append(ReportFile(path))
        return found

    def chunks(self, connection: sa.Connection, where: sa.ColumnElement[bool]) -> Iterator[Chunk]:
        """Some of its reports in the database."""
        most = min(_CHUNK_ROWS, _CHUNK_BYTES // self.study.plan.report_length)
        chosen = sa.select(reports.c.report, reports.c.stratum).where(self.rows_in(reports), where)
        with connection.execute(chosen.execution_options(yield_per=_FETCH_ROWS)) as found:
            remaining = chain.from_iterable(chain.from_iterable(found.partitions()))
            while cells := list(islice(remaining, 2 * most)):
                yield Chunk(cells[::2], cells[1::2])

    def kept_tally(self, connection: sa.Connection) -> Tally | None:
        """Of its released and its waiting reports together. None if either is damaged."""
        scope = tallies.Scope(range(self.number, self.number + 1), range(self.study.plan.study.strata))
        try:
            released = tallies.read(connection, self.study, scope, by_stratum=True)
        except ReportError:
            return None
        rest = waiting_tally(connection, self.study, self.number)
        return None if rest is None else released + rest

    def tallied(self) -> int:
        with self.database.reading() as connection:
            return tally.reports if (tally := self.kept_tally(connection)) else 0


def stored_rounds(database: Database, archive: Path, studies: list[StoredStudy]) -> list[StoredRound]:
    """Each round that has reports, a tally or an archive."""
    found = []
    with database.reading() as connection:
        for study in studies:
            numbers = {
                at for table in (reports, waiting, archives) for at in _numbers(connection, table, study)
            }
            numbers |= tallies.tallied_rounds(connection, study, range(study.plan.study.strata))
            found += [StoredRound(database, archive, study, number) for number in sorted(numbers)]
    return found


def sha256_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()


def _numbers(connection: sa.Connection, table: sa.Table, study: StoredStudy) -> Iterator[int]:
    """The rounds in a table, by one step in its index for each."""
    lowest = sa.select(sa.func.min(table.c.round)).where(table.c.study == study.id)
    number = connection.scalar(lowest)
    while number is not None:
        yield number
        number = connection.scalar(lowest.where(table.c.round > number))
