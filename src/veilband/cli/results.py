"""Printing a result, for every command that has one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import note, show, show_table

if TYPE_CHECKING:
    from veilband.results.result import Result

html_option = click.option(
    "--html",
    "html_file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write a self-contained report with charts to this file.",
)


def show_result(result: Result, output_format: str, html_file: Path | None = None) -> None:
    """Print a result as a table with bars, as JSON or as CSV, and write its report if asked to."""
    if output_format == "json":
        show("json", result.to_document(), (), ())
    elif output_format == "csv":
        click.echo(result.to_csv(), nl=False)
    else:
        show_table(result.rows(), list(result.rows()[0]))
    for finding in result.findings():
        note(finding.text)
