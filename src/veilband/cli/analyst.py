"""`veilband analyst`: the analyst's side."""

import sys
from pathlib import Path

import click

from veilband.cli.output import PATH, example, format_option, home_option, note, study_option
from veilband.cli.plan import confidence_option, independent_option
from veilband.cli.results import html_option, run_dashboard, show_result

_home_option = home_option("analyst", "your credentials")


@click.group(epilog=example("veilband analyst join vb1_...", "veilband analyst query"))
def analyst() -> None:
    """Query a study, and see its results."""


@analyst.command(epilog=example("veilband analyst join vb1_..."))
@click.argument("invitation")
@_home_option
@click.option("--ca-file", type=PATH, help="The PEM file of the study's private CA, if it has one.")
def join(invitation: str, home: Path | None, ca_file: Path | None) -> None:
    """Use an analyst's invitation. Give - to read it from standard input."""
    from veilband.analyst.analyst import Analyst
    from veilband.text import quoted

    if invitation == "-":
        invitation = sys.stdin.buffer.read().decode(errors="replace")
    joined = Analyst.join(invitation, home, ca_file)
    note(f"Joined {quoted(joined.study.name)} as an analyst. Next: `veilband analyst query` or `dashboard`.")


@analyst.command(
    epilog=example(
        "veilband analyst query --html report.html",
        "veilband analyst query --attribute steps --by week --format csv",
        "veilband analyst query --crosstab steps,gender --start 2027-03-01 --end 2027-03-31",
    )
)
@click.option(
    "--attribute", "attributes", multiple=True, metavar="NAME", help="An attribute. Repeat for more."
)
@click.option(
    "--crosstab", "crosstabs", multiple=True, metavar="NAME,NAME", help="A cross-tab. Repeat for more."
)
@click.option("--start", metavar="DATE", help="The first day, such as 2027-03-01.")
@click.option("--end", metavar="DATE", help="The last day.")
@click.option("--by", default="all", show_default=True, metavar="[all|round|week|month]", help="The periods.")
@confidence_option
@independent_option
@format_option
@html_option
@_home_option
@study_option
def query(
    attributes: tuple[str, ...],
    crosstabs: tuple[str, ...],
    start: str | None,
    end: str | None,
    by: str,
    confidence: float,
    assume_independent: bool,
    output_format: str,
    html_file: Path | None,
    home: Path | None,
    study: str | None,
) -> None:
    """Estimate each category's share, with its interval. With nothing named, ask for every attribute."""
    from veilband.analyst.analyst import Analyst

    asker = Analyst(home, study)
    result = asker.query(
        attributes or None, crosstabs or None, start, end, by, confidence, assume_independent
    )
    show_result(result, output_format, html_file)


@analyst.command(epilog=example("veilband analyst dashboard --port 8050"))
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: any free one]")
@_home_option
@study_option
def dashboard(port: int, home: Path | None, study: str | None) -> None:
    """Explore the results in a browser on this machine."""
    from veilband.analyst.analyst import Analyst

    run_dashboard(Analyst(home, study), port)
