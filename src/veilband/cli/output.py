"""How commands print: results on standard output, progress and notes on standard error."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from veilband.progress import Progress, unwatched
from veilband.text import as_csv, printable, quoted

Row = Mapping[str, object]

_Command = TypeVar("_Command", bound=Callable[..., object])

PATH = click.Path(path_type=Path)


def format_option_where(default: str) -> Callable[[_Command], _Command]:
    """`--format` for a command that picks its own default, which is described here."""
    return _format_option(help=f"How to print the result. [default: {default}]")


_format_option = partial(
    click.option,
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
)
format_option = _format_option(default="table", show_default=True, help="How to print the result.")
study_option = click.option("--study", metavar="NAME", help="Which study, if there are several.")


def example(*commands: str) -> str:
    """An epilog that shows commands as they are typed."""
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def show(output_format: str, document: object, rows: Sequence[Row], columns: Sequence[str]) -> None:
    """Print a result: `document` as JSON, or `rows` as CSV or a table."""
    if output_format == "json":
        import msgspec

        click.echo(msgspec.json.format(msgspec.json.encode(document)))
    elif output_format == "csv":
        click.echo(as_csv(rows, columns), nl=False)
    else:
        show_table(rows, columns)


def show_table(rows: Sequence[Row], columns: Sequence[str]) -> None:
    """Print aligned columns, numbers to the right. No cell is ever cut or read as markup."""
    from rich.cells import cell_len

    lines = [[printable(column.replace("_", " ")) for column in columns]]
    lines += [[_cell(row.get(column)) for column in columns] for row in rows]
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    numeric = [any(type(row.get(column)) in (int, float) for row in rows) for column in columns]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=True)
        ]
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "-" if value is None else printable(str(value)).replace("\n", " ")


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """A progress bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def home_option(party: str, holds: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--home",
        type=PATH,
        metavar="DIR",
        envvar=f"VEILBAND_{party.upper()}_HOME",
        show_envvar=True,
        help=f"The folder that keeps {holds}. [default: in the user's data folder]",
    )


def split_pair(text: str, form: str, sample: str) -> tuple[str, str]:
    """The two sides of an option's value, which has a `form` such as NAME=VALUE."""
    name, sign, value = text.partition("=")
    if not sign:
        raise click.UsageError(f"{quoted(text)} has no '='. Give {form}, such as {sample}.")
    return name, value
