"""What the collector holds of a round: its tally, and its reports in the database or in the archive."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import file_digest
from itertools import chain, islice
from pathlib import Path

import sqlalchemy as sa

from veilband.collector.report_files import ReportFile
from veilband.collector.schema import archives, reports, tallies
from veilband.collector.store import read_tally
from veilband.collector.studies import StoredStudy
from veilband.errors import ReportError
from veilband.service.database import Database
from veilband.stats.tally import Tally
from veilband.text import quoted

_PART_BYTES = 2**23
_PART_ROWS = 2**17
# Few enough rows that they are freed before the garbage collector looks at them, which halves the time.
_FETCH_ROWS = 512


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

    def archived(self, connection: sa.Connection) -> ReportFile | None:
        """The round's archive, checked against its hash. If there is one, it holds all the reports."""
        row = connection.execute(sa.select(archives).where(self.rows_in(archives))).first()
        if row is None or row.file is None:
            return None
        if not (path := self.archive / row.file).is_file():
            raise ReportError(f"{path} is missing. Restore it, or name its folder with --archive.")
        if sha256_of(path) != row.sha256:
            raise ReportError(f"{path} has changed since it was written. Restore it from a backup.")
        return ReportFile(path)

    def tallied(self) -> int:
        with self.database.reading() as connection:
            return tally.reports if (tally := kept_tally(connection, self)) else 0


def stored_rounds(database: Database, archive: Path, studies: list[StoredStudy]) -> list[StoredRound]:
    """Each round that has reports, a tally or an archive."""
    tables = (reports, tallies, archives)
    with database.reading() as connection:
        return [
            StoredRound(database, archive, study, number)
            for study in studies
            for number in sorted({at for table in tables for at in _numbers(connection, table, study)})
        ]


def kept_tally(connection: sa.Connection, one: StoredRound) -> Tally | None:
    """The tally that queries read. None if it does not even have its plan's shape."""
    plan = one.study.plan
    try:
        tally, _ = read_tally(connection, one.study, range(one.number, one.number + 1))
    except (ValueError, TypeError):
        return None
    whole = all(
        0 <= question < len(plan.questions) and len(counts) == plan.randomiser(question).cells + 1
        for question, counts in tally.counts.items()
    )
    return tally if whole else None


def stored_reports(connection: sa.Connection, one: StoredRound) -> Iterator[list[bytes]]:
    """The round's reports in the database, a part at a time."""
    rows = min(_PART_ROWS, _PART_BYTES // one.study.plan.report_length)
    chosen = sa.select(reports.c.report).where(one.rows_in(reports))
    with connection.scalars(chosen.execution_options(yield_per=_FETCH_ROWS)) as found:
        remaining = chain.from_iterable(found.partitions())
        while part := list(islice(remaining, rows)):
            yield part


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
