"""Taking noisy reports out of the database: copies for others, and the archive of closed rounds."""

import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import sqlalchemy as sa

from veilband.collector.recount import Advance
from veilband.collector.report_files import Block, ReportFile, write_blocks
from veilband.collector.rounds import StoredRound, kept_tally, sha256_of, stored_reports
from veilband.collector.schema import archives, reports
from veilband.collector.shuffle import shuffled
from veilband.collector.store import close_round
from veilband.errors import ReportError, VeilbandError
from veilband.files import SCRATCH_SUFFIX, publish, scratch_beside, sync_folder
from veilband.privacy.entropy import Bytes
from veilband.privacy.plan import Plan
from veilband.privacy.reports import sift
from veilband.service.database import Database

# A round's closing day ends half a day late in the last time zone, and a ticket can live a day beyond that.
_SETTLING = timedelta(days=3)
_ROWS_PER_DELETE = 20_000


def export(plans: list[Plan], rounds: list[StoredRound], path: Path, advance: Advance) -> int:
    """Write these rounds' reports, archived or not, to one file. Says how many."""
    if path.suffix.lower() != ".parquet" or path.resolve().parent in {
        one.archive.resolve() for one in rounds
    }:
        raise VeilbandError(f"Cannot export to {path}. Name a .parquet file outside the archive's folder.")
    if not path.parent.is_dir():
        raise VeilbandError(f"There is no folder {path.parent}. Make it, or export to another.")

    def blocks() -> Iterator[Block]:
        for one in rounds:
            with one.database.reading() as connection:
                if file := one.archived(connection):
                    for block in file:
                        advance(len(block.encoded))
                        yield block
                else:
                    yield from _stored_blocks(connection, one, path.parent, advance)

    with scratch_beside(path) as scratch:
        count = write_blocks(scratch, plans, blocks())
        publish(scratch, path)
    return count


def prunable(one: StoredRound, today: date) -> bool:
    """Whether no ticket can reach the round any more, and its reports are still in the database."""
    calendar = one.study.plan.study.rounds
    with one.database.reading() as connection:
        stored = connection.scalar(sa.select(sa.exists().where(one.rows_in(reports))))
    return bool(stored and calendar and calendar.closing_day(one.number) + _SETTLING <= today)


def prune(one: StoredRound, advance: Advance) -> Path:
    """Move a round's reports to the archive. After a crash at any step, another call finishes the work."""
    close_round(one.database, one.study, one.number)
    with one.database.reading() as connection:
        recorded = one.archived(connection)
        path = recorded.path if recorded else _write_archive(connection, one, advance)
    sha256 = sha256_of(path)
    with one.database.writing() as connection:
        unset = one.rows_in(archives) & archives.c.file.is_(None)
        connection.execute(archives.update().where(unset).values(file=path.name, sha256=sha256))
    # Nothing is deleted but on the word of the very file that the database names.
    with one.database.reading() as connection:
        recorded = one.archived(connection)
        if recorded is None or not _agrees(connection, one, recorded):
            raise _disagreement(one)
    _delete_reports(one.database, one)
    return recorded.path


def _write_archive(connection: sa.Connection, one: StoredRound, advance: Advance) -> Path:
    folder, stem = one.archive, f"{one.study.pin.hex()[:16]}-round-{one.number:04}"
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)
    for leftover in folder.glob(f".{stem}.*{SCRATCH_SUFFIX}"):
        leftover.unlink(missing_ok=True)
    # A crash can leave a whole file unrecorded, and so can a restored database. No file is ever replaced.
    for path in sorted(folder.glob(f"{stem}-*.parquet")):
        if _agrees(connection, one, ReportFile(path)):
            return path
    with scratch_beside(folder / stem) as scratch:
        write_blocks(scratch, [one.study.plan], _stored_blocks(connection, one, folder, advance))
        if not _agrees(connection, one, ReportFile(scratch)):
            raise _disagreement(one)
        path = folder / f"{stem}-{sha256_of(scratch).hex()[:16]}.parquet"
        publish(scratch, path)
    return path


def _stored_blocks(
    connection: sa.Connection, one: StoredRound, scratch: Path, advance: Advance
) -> Iterator[Block]:
    plan = one.study.plan

    def parts() -> Iterator[Bytes]:
        for part in stored_reports(connection, one):
            fitting, _ = sift(plan, part)
            if len(fitting) < len(part):
                raise ReportError(f"Some reports in {one} are damaged. Restore the database from a backup.")
            advance(len(part))
            yield fitting.encoded()

    return (Block(plan, one.number, pile) for pile in shuffled(parts(), plan.report_length, scratch))


def _agrees(connection: sa.Connection, one: StoredRound, file: ReportFile) -> bool:
    return file.tallies() == {(one.study.plan.study.name, one.number): kept_tally(connection, one)}


def _disagreement(one: StoredRound) -> VeilbandError:
    return VeilbandError(
        f"The reports in {one} do not agree with its tally, so none was deleted. "
        "Run `veilband collector recount`."
    )


def _delete_reports(database: Database, one: StoredRound) -> None:
    """In short transactions, so that uploads to other rounds go on."""
    done: bytes | None = b""
    while done is not None:
        rest = one.rows_in(reports) & (reports.c.slot > done)
        with database.writing() as connection:
            started = time.monotonic()
            slots = sa.select(reports.c.slot).where(rest).order_by(reports.c.slot)
            done = connection.scalar(slots.offset(_ROWS_PER_DELETE).limit(1))
            connection.execute(
                reports.delete().where(rest if done is None else rest & (reports.c.slot <= done))
            )
        if database.embedded:
            # SQLite's writers do not queue: they look for a gap.
            time.sleep(time.monotonic() - started)
