"""`veilband plan`: what a study will be able to tell, before it starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from veilband.cli.output import PATH, example, format_option, note, show, show_table
from veilband.errors import VeilbandError
from veilband.text import percent_up, printable, quoted

if TYPE_CHECKING:
    from veilband.privacy.plan import Plan
    from veilband.study import Study

_DEFAULT_PARTICIPANTS = 10_000

mix_option = click.option(
    "--mix",
    metavar="MIX",
    help="How people spread over the levels: a number for each, strictest first (1,1,2,4), "
    "or weights with their numbers (1/2=30,1=70). [default: evenly]",
)
confidence_option = click.option(
    "--confidence", type=float, default=0.95, show_default=True, help="The intervals' confidence."
)
independent_option = click.option(
    "--assume-independent",
    is_flag=True,
    help="Narrower intervals, which are wrong if the choice of level depends on the values.",
)


@click.command(
    epilog=example(
        "veilband plan study.toml --participants 20000",
        "veilband plan study.toml --margin 0.02 --mix 1/2=30,1=70 --epsilon 6",
    )
)
@click.argument("study_file", metavar="STUDY", type=PATH)
@click.option(
    "--participants",
    "--users",
    type=int,
    help=f"How many people take part. [default: the study's expected_users, else {_DEFAULT_PARTICIPANTS}]",
)
@click.option(
    "--margin", type=float, default=0.03, show_default=True, help="The half-width wanted: 0.03 is ±3 points."
)
@click.option("--epsilon", type=float, help="Try this overall budget in place of the study's.")
@mix_option
@confidence_option
@independent_option
@format_option
def plan(
    study_file: Path,
    participants: int | None,
    margin: float,
    epsilon: float | None,
    mix: str | None,
    confidence: float,
    assume_independent: bool,
    output_format: str,
) -> None:
    """Show the margins that a study will have, and the participants that a margin needs.

    A margin is half the width of a category's interval. The figures are for even shares, with everyone
    reporting. A rare category's interval is narrower, since it stops at 0.
    """
    from veilband.stats.planner import plan_for
    from veilband.stats.sizing import level_mix, margins, participants_needed
    from veilband.study import Study

    study = Study.load(study_file)
    study = study if epsilon is None else study.changed(epsilon=epsilon)
    if participants is None:
        participants = study.expected_users or _DEFAULT_PARTICIPANTS
    planned, amounts = plan_for(study), parse_mix(study, mix)
    widths = margins(
        planned, participants, amounts, confidence=confidence, assume_independent=assume_independent
    )
    needs = participants_needed(
        planned, margin, amounts, confidence=confidence, assume_independent=assume_independent
    )
    rows: list[dict[str, object]] = [
        {
            "attribute": " × ".join(width.attributes),
            "margin": width.overall,
            "margin_per_round": width.per_round,
            "participants_needed": need.overall,
            "participants_needed_per_round": need.per_round,
        }
        for width, need in zip(widths, needs, strict=True)
    ]
    levels = _level_rows(study, level_mix(study, amounts).tolist())
    if output_format == "table":
        heading = (
            f"{study.name}: ε = {study.epsilon:g}, {study.mechanism}, {participants:,} participants, "
            f"{100 * confidence:g}% intervals"
        )
        click.echo(printable(heading) + "\n")
        _show_sizes(rows, margin, per_round=study.round_count > 1)
        _show_levels(levels, study.per_device)
    else:
        asked = {"participants": participants, "margin": margin, "confidence": confidence}
        about = {"study": study.name, "epsilon": study.epsilon, "assume_independent": assume_independent}
        show(output_format, about | asked | {"attributes": rows, "levels": levels}, rows, list(rows[0]))
    _warn_if_thin(max(w.overall for w in widths), max(w.per_round for w in widths))


def note_sizing(planned: Plan) -> None:
    """Say on standard error what margins to expect, if the study says how many will take part."""
    from veilband.stats.sizing import margins

    study = planned.study
    if study.expected_users:
        widths = margins(planned, study.expected_users)
        note(f"With {study.expected_users:,} participants, evenly over the levels, expect 95% intervals of")
        for width in widths:
            per_round = f" ({_points(width.per_round)} in one round)" if study.round_count > 1 else ""
            note(f"  {_points(width.overall):>5} points for {' × '.join(width.attributes)}{per_round}")
        _warn_if_thin(max(w.overall for w in widths), max(w.per_round for w in widths))


def parse_mix(study: Study, text: str | None) -> list[float] | None:
    """A number for each level, from the text of `--mix`."""
    if text is None:
        return None
    entries = [entry.strip().removesuffix("%").rpartition("=") for entry in text.split(",")]
    try:
        if not any(sign for _, sign, _ in entries):
            return [float(amount) for _, _, amount in entries]
        amounts = [0.0] * len(study.levels)
        for weight, _, amount in entries:
            amounts[study.level_for(weight)] += float(amount)
    except ValueError:
        raise VeilbandError(
            f"The mix {quoted(text)} cannot be read. Give a number for each level, such as 1,1,2,4, "
            "or weights with their numbers, such as 1/2=30,1=70."
        ) from None
    return amounts


def _level_rows(study: Study, people: Sequence[float]) -> list[dict[str, float | str]]:
    from veilband.privacy.odds import best_guess

    budgets = map(study.budget, range(len(people)))
    return [
        {
            "weight": str(weight),
            "people": share,
            "epsilon": float(budget),
            "total_epsilon": float(budget * study.per_device),
            "best_guess": best_guess(budget),
        }
        for weight, share, budget in zip(study.levels, people, budgets, strict=True)
    ]


def _show_sizes(rows: Sequence[Mapping[str, object]], margin: float, per_round: bool) -> None:
    need = f"participants for {_points(margin)}"
    headings = {
        "attribute": "attribute",
        "margin": "margin, points",
        "margin_per_round": "in one round",
        "participants_needed": need,
        "participants_needed_per_round": f"{need} in one round",
    }
    headings = {key: heading for key, heading in headings.items() if per_round or "per_round" not in key}
    show_table(
        [{heading: _size_cell(row[key]) for key, heading in headings.items()} for row in rows],
        list(headings.values()),
    )


def _size_cell(value: object) -> object:
    if isinstance(value, float):
        return _points(value)
    return f"{value:,}" if isinstance(value, int) else value or "out of reach"


def _show_levels(levels: Sequence[Mapping[str, float | str]], per_device: int) -> None:
    click.echo(
        "\nWhat each level means. Suppose someone holds a wearer's report, and knows that the truth is one of"
        "\ntwo equally likely records. A blind guess is right 50% of the time. With the report, at most:\n"
    )
    rows = [
        {
            "weight": level["weight"],
            "people": f"{level['people']:.0%}",
            "ε a report": level["epsilon"],
            f"ε of all {per_device} reports" if per_device > 1 else "ε of the study": level["total_epsilon"],
            "right guesses": f"{percent_up(float(level['best_guess'])):.1f}%",
        }
        for level in levels
    ]
    show_table(rows, list(rows[0]))


def _warn_if_thin(overall: float, per_round: float) -> None:
    from veilband.stats.estimates import THIN_MARGIN

    if per_round > THIN_MARGIN:
        where, more = ("", "") if overall > THIN_MARGIN else (" in a single round", "longer rounds, ")
        note(
            f"Warning: some margins{where} are wider than ±{100 * THIN_MARGIN:g} points, too wide to act on. "
            f"Try {more}more participants, fewer attributes or categories, or a larger ε. "
            "`veilband plan` compares them."
        )


def _points(share: float) -> str:
    return f"±{100 * share:.{1 if share >= 0.001 else 3}f}"
