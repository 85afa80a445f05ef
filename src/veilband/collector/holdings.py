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
from veilband.collector.studies import Stored, stored_studies
from veilband.errors import ReportError, VeilbandError
from veilband.service.database import Database
from veilband.stats.tally import Tally
from veilband.study.attribute import match_key
from veilband.text import quoted, suggestion

_PART_BYTES = 2**23
_PART_ROWS = 2**17
# Few enough rows that they are freed before the garbage collector looks at them, which halves the time.
_FETCH_ROWS = 512


@dataclass(frozen=True)
class Round:
    study: Stored
    number: int

    def __str__(self) -> str:
        return f"round {self.number} of {quoted(self.study.plan.study.name)}"

    def rows_in(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.study == self.study.id) & (table.c.round == self.number)


@dataclass(frozen=True)
class Holdings:
    database: Database
    archive: Path
    studies: list[Stored]

    @classmethod
    def of(cls, database: Database, archive: Path, name: str | None = None) -> "Holdings":
        """Of the study with that name, or of all."""
        studies = stored_studies(database)
        if name is not None:
            names = [study.plan.study.name for study in studies]
            studies = [study for study in studies if match_key(study.plan.study.name) == match_key(name)]
            if not studies:
                raise VeilbandError(f"The collector has no study {quoted(name)}. {suggestion(name, names)}")
        return cls(database, archive.absolute(), studies)

    def rounds(self) -> list[Round]:
        """Each round that has reports, a tally or an archive."""
        with self.database.reading() as connection:
            return [
                Round(study, number)
                for study in self.studies
                for number in sorted(
                    {
                        at
                        for table in (reports, tallies, archives)
                        for at in _numbers(connection, table, study)
                    }
                )
            ]

    def tallied(self, rounds: list[Round]) -> int:
        """How many reports the tallies of these rounds hold."""
        with self.database.reading() as connection:
            return sum(tally.reports for one in rounds if (tally := kept_tally(connection, one)))

    def archived(self, connection: sa.Connection, one: Round) -> ReportFile | None:
        """The round's archive, checked against its hash. If there is one, it holds all the reports."""
        row = connection.execute(sa.select(archives).where(one.rows_in(archives))).first()
        if row is None or row.file is None:
            return None
        if not (path := self.archive / row.file).is_file():
            raise ReportError(f"{path} is missing. Restore it, or name its folder with --archive.")
        if sha256_of(path) != row.sha256:
            raise ReportError(f"{path} has changed since it was written. Restore it from a backup.")
        return ReportFile(path)


def kept_tally(connection: sa.Connection, one: Round) -> Tally | None:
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


def stored_reports(connection: sa.Connection, one: Round) -> Iterator[list[bytes]]:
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


def _numbers(connection: sa.Connection, table: sa.Table, study: Stored) -> Iterator[int]:
    """The rounds in a table, by one step in its index for each."""
    lowest = sa.select(sa.func.min(table.c.round)).where(table.c.study == study.id)
    number = connection.scalar(lowest)
    while number is not None:
        yield number
        number = connection.scalar(lowest.where(table.c.round > number))
