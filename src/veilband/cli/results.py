"""Showing a result, for every command that has one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import veilband as vb
from veilband.cli.output import note, show
from veilband.errors import needs_extra

if TYPE_CHECKING:
    from veilband.results.compare import Comparison


def _check_report_file(context: click.Context, option: click.Parameter, file: Path | None) -> Path | None:
    """Refuse now what would fail only after a long run."""
    if file is not None:
        if not file.parent.is_dir():
            raise click.BadParameter(f"The folder {str(file.parent)!r} does not exist. Make it first.")
        with needs_extra("charts"):
            import veilband.results.pages  # noqa: F401
    return file


html_option = click.option(
    "--html",
    "html_file",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    callback=_check_report_file,
    help="Also write a self-contained report with charts to this file.",
)


def show_result(result: vb.Result, output_format: str, html_file: Path | None = None) -> None:
    """Print a result as a table with bars, as JSON or as CSV, and write its report if asked to."""
    if output_format == "table":
        click.echo(str(result))
    else:
        if output_format == "json":
            show("json", result.to_document(), (), ())
        else:
            click.echo(result.to_csv(), nl=False)
        for remark in (*(finding.text for finding in result.findings()), *result.notes()):
            note(remark)
    save_report(result, html_file)


def show_comparison(comparison: Comparison, output_format: str) -> None:
    from veilband.results.terminal import as_text

    if output_format == "table":
        click.echo(as_text(comparison.view))
    else:
        show(output_format, comparison.to_document(), comparison.rows, list(comparison.rows[0]))
        for remark in comparison.view.remarks:
            note(remark)


def save_report(result: vb.Result, html_file: Path | None) -> None:
    if html_file is not None:
        result.save_html(html_file)
        note(f"Wrote the report to {html_file}.")


def run_dashboard(analyst: vb.Analyst, port: int = 0, caption: str = "") -> None:
    """Print the dashboard's address, and serve it until interrupted."""
    with needs_extra("charts"):
        from veilband.analyst.dashboard.server import serve

    def announce(url: str) -> None:
        note("Open this address in a browser on this machine. Keep it to yourself. Press Ctrl-C to stop.")
        click.echo(url)

    serve(analyst, port, caption, announce)
