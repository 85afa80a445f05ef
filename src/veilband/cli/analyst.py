"""`veilband analyst`: the analyst's side."""

import sys
from pathlib import Path
from typing import Any

import click

import veilband as vb
from veilband.cli.assumptions import confidence_option, independent_option
from veilband.cli.output import PATH, example, format_option, home_option, note, split_pair, study_option
from veilband.cli.results import html_option, run_dashboard, show_comparison, show_result
from veilband.text import listed, quoted

_home_option = home_option("analyst", "your credentials")
_start_option = click.option("--start", metavar="DATE", help="The first day, such as 2027-03-01.")
_end_option = click.option("--end", metavar="DATE", help="The last day.")


def _parse_among(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]]:
    among: dict[str, list[str]] = {}
    for name, category in (split_pair(pair, "GROUP=CATEGORY", "arm=control") for pair in pairs):
        among.setdefault(name.strip().casefold(), []).append(category)
    return among


_among_option = click.option(
    "--among",
    multiple=True,
    metavar="GROUP=CATEGORY",
    callback=_parse_among,
    help="Only this category of a public group. Repeat for more.",
)


@click.group(epilog=example("veilband analyst join vb1_...", "veilband analyst query"))
def analyst() -> None:
    """Query a study, and see its results."""


@analyst.command(epilog=example("veilband analyst join vb1_..."))
@click.argument("invitation")
@_home_option
@click.option("--ca-file", type=PATH, help="The PEM file of the study's private CA, if it has one.")
def join(invitation: str, home: Path | None, ca_file: Path | None) -> None:
    """Use an analyst's invitation. Give - to read it from standard input."""
    if invitation == "-":
        invitation = sys.stdin.buffer.read().decode(errors="replace")
    joined = vb.Analyst.join(invitation, home, ca_file)
    note(f"Joined {quoted(joined.study.name)} as an analyst. Next: `veilband analyst query` or `dashboard`.")


@analyst.command(
    epilog=example(
        "veilband analyst query --html report.html",
        "veilband analyst query --attribute steps --among arm=control --by week --format csv",
        "veilband analyst query --crosstab steps,gender --start 2027-03-01 --end 2027-03-31",
    )
)
@click.option(
    "--attribute", "attributes", multiple=True, metavar="NAME", help="An attribute. Repeat for more."
)
@click.option(
    "--crosstab", "crosstabs", multiple=True, metavar="NAME,NAME", help="A cross-tab. Repeat for more."
)
@_among_option
@_start_option
@_end_option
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
    output_format: str,
    html_file: Path | None,
    home: Path | None,
    study: str | None,
    **choices: Any,
) -> None:
    """Estimate each category's share, with its interval. With nothing named, ask for every attribute."""
    result = vb.Analyst(home, study).query(attributes or None, crosstabs or None, **choices)
    show_result(result, output_format, html_file)


@analyst.command(
    epilog=example(
        "veilband analyst compare steps --between arm --at-least 8000",
        "veilband analyst compare steps --between period --mean --among arm=coaching",
        "veilband analyst compare health --between sex --category poor --category fair --format csv",
    )
)
@click.argument("attribute")
@click.option(
    "--between",
    required=True,
    metavar="GROUP",
    help="A public group, an attribute that shares a cross-tab with this one, or `period`.",
)
@click.option("--at-least", type=float, metavar="X", help="The share at this edge or above.")
@click.option("--below", type=float, metavar="X", help="The share below this edge.")
@click.option(
    "--category", "categories", multiple=True, metavar="C", help="The share in a category. Repeat for more."
)
@click.option("--mean", is_flag=True, help="The mean. [default, if the attribute has one]")
@click.option("--reference", metavar="NAME", help="What the others are held against. [default: the first]")
@_among_option
@_start_option
@_end_option
@click.option(
    "--wave", metavar="N", help="The wave in which to compare groups. [default: the latest with estimates]"
)
@click.option(
    "--by", default="round", show_default=True, metavar="[round|week|month]", help="The periods to compare."
)
@confidence_option
@independent_option
@format_option
@_home_option
@study_option
def compare(
    attribute: str,
    at_least: float | None,
    below: float | None,
    categories: tuple[str, ...],
    mean: bool,
    output_format: str,
    home: Path | None,
    study: str | None,
    **choices: Any,
) -> None:
    """Give each group's share or mean, with the differences and ratios and their intervals."""
    if sum((at_least is not None, below is not None, bool(categories), mean)) > 1:
        raise click.UsageError("Give only one of --at-least, --below, --category and --mean.")
    from veilband.analyst import comparing
    from veilband.results.measures import Measure

    asker, measure = vb.Analyst(home, study), Measure(attribute, at_least, below, categories or None)
    outcome = asker.study.attribute(attribute)
    if measure.kind == "mean" and not (mean or outcome.mean_range):
        ways = f"--at-least or --below with one of {listed(outcome.edges)}, or " * bool(outcome.edges)
        raise click.UsageError(
            f"Say what to compare. Give {ways}--category with one of {listed(outcome.categories)}."
        )
    show_comparison(comparing.compare(asker, measure, **choices), output_format)


@analyst.command(epilog=example("veilband analyst dashboard --port 8050"))
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: any free one]")
@_home_option
@study_option
def dashboard(port: int, home: Path | None, study: str | None) -> None:
    """Explore the results in a browser on this machine."""
    run_dashboard(vb.Analyst(home, study), port)
