"""Taking noisy reports out of the database: copies for others, and the archive of closed rounds.

Which rounds have closed rests on clocks, so pruning does nothing that a wrong clock could make one regret:
the round still takes reports, and its slots stay until the study's lead closes the study.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from veilband.collector.release import tally_of
from veilband.collector.report_files import Block, ReportFile, write_blocks
from veilband.collector.rounds import StoredRound, sha256_of
from veilband.collector.schema import archived_slots, archives, reports, studies
from veilband.collector.shuffle import shuffled
from veilband.collector.statements import short_write
from veilband.collector.studies import lock_studies
from veilband.errors import ReportError, VeilbandError
from veilband.files import SCRATCH_SUFFIX, publish, scratch_beside, sync_folder
from veilband.privacy.entropy import Bytes
from veilband.privacy.plan import Plan
from veilband.privacy.reports import sift
from veilband.progress import Advance
from veilband.stats.tally import Tally

_ROWS_PER_DELETE = 10_000


def export(plans: list[Plan], rounds: list[StoredRound], path: Path, advance: Advance) -> int:
    """Write these rounds' reports, archived or not, to one file. Says how many."""
    reserved = {one.archive.resolve() for one in rounds}
    if path.suffix.lower() != ".parquet" or path.resolve().parent in reserved:
        raise VeilbandError(f"Cannot export to {path}. Name a .parquet file outside the archive's folder.")
    if not path.parent.is_dir():
        raise VeilbandError(f"There is no folder {path.parent}. Make it, or export to another.")

    def blocks() -> Iterator[Block]:
        for one in rounds:
            with one.database.reading() as connection:
                files = one.files(connection)
                yield from _blocks(connection, one, files, reports.c.part >= len(files), path.parent, advance)

    with scratch_beside(path) as scratch:
        count = write_blocks(scratch, plans, blocks())
        publish(scratch, path)
    return count


def prunable(one: StoredRound) -> bool:
    """Whether the database has reports of the round, or slots that it no longer needs."""
    closed = sa.exists().where(studies.c.id == one.study.id, studies.c.closed)
    spare = sa.exists().where(one.rows_in(archived_slots)) & closed
    with one.database.reading() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(one.rows_in(reports)) | spare)))


def prune(one: StoredRound, advance: Advance) -> Path:
    """Move a round's reports to the archive. After a crash at any step, another call finishes the work."""
    with one.database.reading() as connection:
        begun = connection.execute(sa.select(archives.c.file).where(one.rows_in(archives))).scalars().all()
    # A part that an earlier call began comes first.
    for _ in range(1 + begun.count(None)):
        _add_part(one, advance)
    # Nothing is deleted but on the word of the very files that the database names.
    with one.database.reading() as connection:
        files = one.files(connection)
        if not _agrees(connection, one, files):
            raise _disagreement(one)
    _delete(one, reports, reports.c.part < len(files))
    _delete(one, archived_slots, sa.exists().where(studies.c.id == one.study.id, studies.c.closed))
    return files[-1].path


def _add_part(one: StoredRound, advance: Advance) -> None:
    with one.database.reading() as connection:
        files = one.files(connection)
        if not connection.scalar(
            sa.select(sa.exists().where(one.rows_in(reports), reports.c.part >= len(files)))
        ):
            return
    part = {"study": one.study.id, "round": one.number, "part": len(files)}
    with one.database.writing() as connection:
        # From here on, every replica gives new reports to the next part.
        lock_studies(connection, [one.study])
        connection.execute(insert(archives).values(part).on_conflict_do_nothing())
    with one.database.reading() as connection:
        path = _write_part(connection, one, files, advance)
    record = archives.update().filter_by(**part, file=None).values(file=path.name, sha256=sha256_of(path))
    with one.database.writing() as connection:
        connection.execute(record)


def _write_part(
    connection: sa.Connection, one: StoredRound, files: list[ReportFile], advance: Advance
) -> Path:
    folder, stem = one.archive, f"{one.study.pin.hex()[:16]}-round-{one.number:04}"
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)
    for leftover in folder.glob(f".{stem}.*{SCRATCH_SUFFIX}"):
        leftover.unlink(missing_ok=True)
    # A crash can leave a whole file unrecorded, and so can a restored database. No file is ever replaced.
    for path in sorted(set(folder.glob(f"{stem}-*.parquet")) - {file.path for file in files}):
        if _agrees(connection, one, [*files, ReportFile(path)]):
            return path
    with scratch_beside(folder / stem) as scratch:
        blocks = _blocks(connection, one, [], reports.c.part == len(files), folder, advance)
        write_blocks(scratch, [one.study.plan], blocks)
        if not _agrees(connection, one, [*files, ReportFile(scratch)]):
            raise _disagreement(one)
        path = folder / f"{stem}-{len(files)}-{sha256_of(scratch).hex()[:16]}.parquet"
        publish(scratch, path)
    return path


def _blocks(
    connection: sa.Connection,
    one: StoredRound,
    files: Sequence[ReportFile],
    stored: sa.ColumnElement[bool],
    scratch: Path,
    advance: Advance,
) -> Iterator[Block]:
    """The reports of some files and some stored ones, shuffled together."""
    plan = one.study.plan

    def rows() -> Iterator[Bytes]:
        for file in files:
            yield from (np.column_stack([block.encoded, block.strata]) for block in file)
        for encoded, strata in one.chunks(connection, stored):
            fitting, _ = sift(plan, encoded)
            if len(fitting) < len(encoded):
                raise ReportError(f"Some reports in {one} are damaged. Restore the database from a backup.")
            yield np.column_stack([fitting.encoded(), np.array(strata, np.uint8)])

    for pile in shuffled(rows(), plan.report_length + 1, scratch):
        advance(len(pile))
        yield Block(plan, one.number, pile[:, :-1].copy(), pile[:, -1])


def _agrees(connection: sa.Connection, one: StoredRound, files: Sequence[ReportFile]) -> bool:
    """Whether these files, as the first parts, and the reports that came later make up the round's tally."""
    plan = one.study.plan
    filed = (file.tallies().get((plan.study.name, one.number), Tally(plan)) for file in files)
    later = (tally_of(plan, *chunk) for chunk in one.chunks(connection, reports.c.part >= len(files)))
    return sum(filed, sum(later, Tally(plan))) == one.kept_tally(connection)


def _disagreement(one: StoredRound) -> VeilbandError:
    return VeilbandError(
        f"The reports in {one} do not agree with its tally, so none was deleted. "
        "Run `veilband collector recount`."
    )


def _delete(one: StoredRound, table: sa.Table, where: sa.ColumnElement[bool]) -> None:
    """Some of a round's rows, a stretch of slots at a time. In a running study, reports leave their slots."""
    done: bytes | None = b""
    while done is not None:
        rest = one.rows_in(table) & where & (table.c.slot > done)
        with short_write(one.database) as connection:
            closed = lock_studies(connection, [one.study])
            slots = sa.select(*table.primary_key).order_by(table.c.slot)
            last = connection.execute(slots.where(rest).offset(_ROWS_PER_DELETE).limit(1)).first()
            done = last.slot if last else None
            stretch = rest if done is None else rest & (table.c.slot <= done)
            if table is reports and not closed:
                connection.execute(
                    archived_slots.insert().from_select(list(archived_slots.c), slots.where(stretch))
                )
            connection.execute(table.delete().where(stretch))
