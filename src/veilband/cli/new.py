"""`veilband new`."""

from pathlib import Path

import click

from veilband.cli.output import PATH, example, note, progress
from veilband.errors import VeilbandError
from veilband.text import listed

_MANY_ATTRIBUTES = 8


@click.command(
    epilog=example(
        "veilband new", "veilband new sleep.toml --template sleep", "veilband new --from cohort.csv"
    )
)
@click.argument("file", type=PATH, default="study.toml")
@click.option(
    "--template",
    type=click.Choice(["activity", "sleep", "heart"], case_sensitive=False),
    help="The study to start from.  [default: activity]",
)
@click.option(
    "--from", "table", type=PATH, metavar="TABLE", help="Draft it from a CSV, Excel or Parquet file."
)
def new(file: Path, template: str | None, table: Path | None) -> None:
    """Write a commented study file to start from.

    FILE is study.toml unless you name another, and is never overwritten.
    """
    import shlex

    from veilband.study.rounds import today
    from veilband.study.templates import template_text

    if template and table:
        raise click.UsageError("Give --template or --from, not both.")
    if file.exists():
        raise VeilbandError(f"{file} already exists. Name another file: veilband new other.toml")
    if table:
        from veilband.sources.tables.draft import WARNING, draft_study

        with progress(f"Reading {table.name}") as advance:
            draft = draft_study(table, today(), advance)
        _write(file, draft.text)
        note(
            f"Wrote {file}. Columns used: {draft.attributes}; left out: {draft.left_out}.\nWarning: {WARNING}"
        )
        if draft.groups:
            note(
                f"If you know {listed(draft.groups)} for everyone already, use [[groups]] for it. "
                "A group costs no budget, and is not kept private."
            )
        if draft.attributes > _MANY_ATTRIBUTES:
            note("Each attribute widens the others' intervals, so delete those that you do not need.")
        following = ["preview", str(file), str(table)]
    else:
        _write(file, template_text(template or "activity", today()))
        note(f"Wrote {file}. It works as it is, and its comments say what to change.")
        following = ["plan", str(file)]
    note(_cost_of_strictest(file))
    note(f"Next: veilband {shlex.join(following)}")


def _cost_of_strictest(file: Path) -> str:
    from veilband.stats.planner import plan_for
    from veilband.stats.sizing import Sizing
    from veilband.study import Study

    study = Study.load(file)
    with_some, with_none = (
        max(sizing.needed(each, 0.03) or 0 for each in sizing.targets[: len(study.attributes)])
        for sizing in (Sizing(plan_for(study), mix) for mix in ([1, 0, 9], [0, 0, 1]))
    )
    return (
        f"Its strictest privacy level is {study.lowest_weight}. For ±3 points on every attribute it needs "
        f"{with_some:,} people if one in ten picks that level, and {with_none:,} if all pick the lightest. "
        "`lowest_weight` changes the strictest level."
    )


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as out:
        out.write(text)
