"""`veilband demo`: a whole study on this machine."""

from __future__ import annotations

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

import veilband as vb
from veilband.cli.assumptions import MECHANISM, mix_option, parse_mix
from veilband.cli.output import PATH, example, format_option, note, progress
from veilband.cli.results import html_option, run_dashboard, show_result
from veilband.errors import DataError, needs_extra
from veilband.text import counted, printable

if TYPE_CHECKING:
    from veilband.lab.demo import Demo

_WEARERS = 3000
_MOST_WEARERS = 1_000_000


@click.command(
    epilog=example(
        "veilband demo",
        "veilband demo --dashboard",
        "veilband demo --page",
        "veilband demo --study study.toml --data pilot.csv --mechanism projection --weight 1",
    )
)
@click.option("--study", "study_file", type=PATH, metavar="FILE", help="A study file. Give --data with it.")
@click.option("--data", type=PATH, metavar="FILE", help="A table with one row for each wearer.")
@click.option(
    "--wearers",
    type=click.IntRange(1, _MOST_WEARERS),
    help=f"The simulated cohort's size. [default: {_WEARERS}]",
)
@click.option("--weight", metavar="W", help="Give every wearer this weight. [default: a mix of the levels]")
@mix_option
@click.option("--mechanism", type=MECHANISM, help="Use this in place of the study's.")
@format_option
@html_option
@click.option("--dashboard", is_flag=True, help="Keep the study running, to explore it in a browser.")
@click.option("--page", is_flag=True, help="The same, with a link to take part from. It needs Node.js.")
def demo(
    study_file: Path | None,
    data: Path | None,
    wearers: int | None,
    weight: str | None,
    mix: str | None,
    mechanism: str | None,
    output_format: str,
    html_file: Path | None,
    dashboard: bool,
    page: bool,
) -> None:
    """Run a whole study here, and show the truth beside the estimates.

    This starts both services on loopback. Each wearer joins, gets tickets and uploads noisy reports. Then the
    study closes and an analyst queries. Without --study and --data it is a simulated two-arm trial.
    Nothing is kept.
    """
    if (study_file is None) != (data is None):
        raise click.UsageError("Give both --study and --data, or neither for a simulated cohort.")
    if data and wearers:
        raise click.UsageError("--wearers is for the simulated cohort. With --data, each row is a wearer.")
    if weight is not None and mix is not None:
        raise click.UsageError("Give --weight or --mix, not both.")
    from contextlib import ExitStack
    from dataclasses import replace

    from veilband.lab.demo_cohort import from_table, simulated
    from veilband.study.rounds import today

    with needs_extra("server"):
        from veilband.lab.demo import demo

    if study_file and data:
        cohort = from_table(vb.Study.load(study_file), data, f"Demo on {data.name}")
    else:
        cohort = simulated(wearers or _WEARERS, today())
    study = cohort.study.changed(mechanism=mechanism or cohort.study.mechanism)
    if page and data and study.rounds:
        raise click.UsageError("--page needs a study without [rounds], whose dates the demo would move.")
    if weight is None:
        shares = parse_mix(study, mix) or cohort.mix
    else:
        shares = [float(level == study.level_for(weight)) for level in range(len(study.levels))]

    # However the demo is told to stop, it stops its services and removes their folder.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    note(f"{cohort.caption}: sending {counted(len(cohort), 'wearer')} through both real services.")
    with ExitStack() as stack:
        with progress("Reporting") as advance:
            run = stack.enter_context(demo(replace(cohort, study=study), shares, advance, stay_open=page))
        show_result(run.result(), output_format, html_file)
        if study.groups:
            _show_comparison(run, beside_table=output_format == "table")
        if page:
            _offer_page(run)
        if dashboard or page:
            run_dashboard(run.analyst, caption=cohort.caption)


def _show_comparison(run: Demo, beside_table: bool) -> None:
    from veilband.results.wording import number

    try:
        comparison, truths = run.comparison()
        rows, view = comparison.parts["groups"], comparison.view
    except DataError as error:
        note(str(error))
        return
    figures = [
        f"{number(row | {'estimate': truths[row['category']]})} in {row['category']}"
        for row in rows
        if row["category"] in truths
    ]
    click.echo(printable(f"\n{view.conclusion}\nThe truth is {', '.join(figures)}."), err=not beside_table)


def _offer_page(run: Demo) -> None:
    from veilband.page.build import build

    note("Building the participants' page. The first build downloads pinned packages with npm and pip.")
    with progress("Building") as advance:
        build(run.deployment.authority.path / "page", advance)
    note("Open this link in a browser on this machine, to take part as one more participant.")
    click.echo(run.link())
