"""`veilband collector`: checking, exporting and archiving the stored reports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import PATH, example, format_option, note, progress, show
from veilband.errors import VeilbandError, needs_extra
from veilband.progress import Advance, counting
from veilband.text import quoted

if TYPE_CHECKING:
    from veilband.collector.rounds import StoredRound
    from veilband.collector.studies import StoredStudy

_folder = click.argument("folder", metavar="DIR", type=PATH)
_study = click.option("--study", metavar="NAME", help="Only this study. [default: all]")
_archive = click.option(
    "--archive", type=PATH, metavar="FOLDER", help="Where pruned rounds are. [default: DIR/collector/archive]"
)


@click.group(epilog=example("veilband collector recount deployment"))
def collector() -> None:
    """Check, export and archive the stored noisy reports.

    DIR is the folder that `veilband init` wrote, or DIR/collector. The services may be running.
    """


@collector.command(
    epilog=example(
        "veilband collector recount deployment",
        "veilband collector recount deployment --dask tls://dask.lan:8786",
    )
)
@_folder
@_study
@_archive
@click.option("--dask", metavar="ADDRESS", help="Count on the Dask cluster with this scheduler.")
@click.option("--repair", "repairing", is_flag=True, help="Replace each tally that differs by the recount.")
@format_option
def recount(
    folder: Path,
    study: str | None,
    archive: Path | None,
    dask: str | None,
    repairing: bool,
    output_format: str,
) -> None:
    """Rebuild the tallies from the noisy reports, and compare.

    Reads the database and the archive, and changes nothing without --repair. Exits with 1 if a round's
    tally does not agree with its reports.
    """
    with _opened(folder, archive, study) as (_, rounds):
        from veilband.collector import recount as recounting

        with recounting.dask_counter(dask) if dask else nullcontext(recounting.count_here) as counter:
            with _counting("Recounting", rounds) as advance:
                checks = recounting.recount(rounds, counter, advance)
            for at, one in enumerate(rounds):
                if repairing and checks[at].result == "differs":
                    with _counting("Repairing", [one]) as advance:
                        checks[at] = recounting.repair(one, counter, advance)
        total = sum(one.reports for one in checks)
        if all(one.result in ("agrees", "repaired") for one in checks):
            checks += recounting.check_sums(rounds, repairing)
    results = {one.result for one in checks}
    agree = results <= {"agrees", "repaired"}
    document = {"agree": agree, "reports": total, "rounds": checks}
    columns = ["study", "round", "source", "reports", "tallied", "result"]
    show(output_format, document, [vars(one) for one in checks], columns)
    for one, check in zip(rounds, checks, strict=False):
        if check.damage:
            note(f"In {one}: {check.damage}")
    if "differs" in results:
        note("Some tallies differ from their reports. If no report was lost, run this again with --repair.")
    if not agree:
        raise click.exceptions.Exit(1)
    note(f"The tallies {'now ' * ('repaired' in results)}agree with the stored reports ({total:,}).")


@collector.command(
    epilog=example(
        "veilband collector export deployment",
        "veilband collector export deployment --study sleep --output sleep.parquet",
    )
)
@_folder
@click.option("--output", "-o", type=PATH, default="reports.parquet", show_default=True, metavar="FILE")
@_study
@_archive
def export(folder: Path, output: Path, study: str | None, archive: Path | None) -> None:
    """Write the noisy reports to a Parquet file, and print its path.

    The file holds each study's plan, so it alone gives the estimates. It holds no slot, and each round's
    reports are in random order.
    """
    with _opened(folder, archive, study) as (studies, rounds):
        from veilband.collector import archive as archiving

        with _counting("Exporting", rounds) as advance:
            count = archiving.export([each.plan for each in studies], rounds, output, advance)
    note(f"Exported the noisy reports ({count:,}).")
    click.echo(output.absolute())


@collector.command(
    epilog=example("veilband collector prune deployment --dry-run", "veilband collector prune deployment")
)
@_folder
@_study
@_archive
@click.option("--dry-run", is_flag=True, help="Only list the rounds that would be pruned.")
@format_option
def prune(folder: Path, study: str | None, archive: Path | None, dry_run: bool, output_format: str) -> None:
    """Move the reports of closed rounds to the archive.

    A round's reports are written to a Parquet file, read back, checked against the tally, and only then
    deleted. Queries answer as before, and a report that still comes counts once. If this is interrupted,
    run it again.
    """
    rows: list[dict[str, object]] = []
    with _opened(folder, archive, study) as (_, rounds):
        from veilband.collector import archive as archiving

        rounds = list(filter(archiving.prunable, _closed(folder, rounds)))
        with _counting("Pruning", rounds) as advance:
            for one in rounds:
                file = None if dry_run else str(archiving.prune(one, advance))
                name, count = one.study.plan.study.name, one.tallied()
                rows.append({"study": name, "round": one.number, "reports": count, "file": file})
    show(output_format, {"rounds": rows}, rows, ["study", "round", "reports", "file"])
    if not rounds:
        note("No closed round has reports in the database.")
    elif not dry_run:
        note(f"Back up {rounds[0].archive}: it now holds the only copy of these reports.")


def _closed(folder: Path, rounds: list[StoredRound]) -> list[StoredRound]:
    import time

    from veilband.collector.authority_client import standing_of
    from veilband.collector.closing import count_closed
    from veilband.collector.studies import close_study
    from veilband.protocol.joining import as_amended
    from veilband.protocol.messages import StudyStanding
    from veilband.service.settings import LONGEST_KEY_LIFETIME, Folder

    closed = {}
    for study, database in {one.study: one.database for one in rounds}.items():
        try:
            standing = standing_of(Folder.open(folder, "collector"), study.pin)
        except VeilbandError:
            name = quoted(study.plan.study.name)
            note(f"The authority cannot be asked, so {name} is taken as neither amended nor closed.")
            standing = StudyStanding(now=time.time(), key_lifetime=LONGEST_KEY_LIFETIME)
        if standing.closed:
            close_study(database, study)
        closed[study] = count_closed(as_amended(study.plan_json, standing.amended), standing, time.time())
    return [one for one in rounds if one.number < closed[one.study]]


@contextmanager
def _opened(
    folder: Path, archive: Path | None, name: str | None
) -> Iterator[tuple[list[StoredStudy], list[StoredRound]]]:
    """The study of that name, or else all, with their rounds."""
    with needs_extra("server"):
        from veilband.collector.rounds import stored_rounds
        from veilband.collector.studies import stored_studies
        from veilband.service.database import Database
        from veilband.service.settings import Folder
        from veilband.study.lookup import find_study

    own = Folder.open(folder, "collector")
    with Database(own) as database:
        studies = stored_studies(database)
        if name is not None:
            studies = [find_study(studies, name, lambda study: [study.plan.study.name], "The collector")]
        yield studies, stored_rounds(database, (archive or own.path / "archive").absolute(), studies)


@contextmanager
def _counting(label: str, rounds: list[StoredRound]) -> Iterator[Advance]:
    with progress(label) as update:
        yield counting(update, sum(one.tallied() for one in rounds))
