"""`veilband simulate`: a dry run of a study on a table, without servers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import veilband as vb
from veilband.cli.assumptions import (
    MECHANISM,
    confidence_option,
    independent_option,
    mix_option,
    parse_mix,
    study_argument,
)
from veilband.cli.output import PATH, example, format_option, note, progress, show, show_table, split_pair
from veilband.cli.results import html_option, save_report
from veilband.text import listed

if TYPE_CHECKING:
    from veilband.lab.scores import Score

_MOST_TRIALS = 10_000
_MOST_PARTICIPANTS = 10**9
_IN_POINTS = ("error", "unbiased_error", "margin", "planned_margin")
_OF_MEANS = ("true_mean", "estimated_mean")


@click.command(
    epilog=example(
        "veilband simulate study.toml pilot.csv",
        "veilband simulate study.toml pilot.csv --participants 50000 --epsilon 2 --epsilon 4",
        "veilband simulate study.toml pilot.csv --mechanism subset --mechanism projection",
    )
)
@study_argument
@click.argument("data", type=PATH)
@click.option(
    "--participants",
    "--users",
    type=click.IntRange(1, _MOST_PARTICIPANTS),
    help="Draw this many rows, with replacement, in each trial. [default: every row once]",
)
@click.option("--epsilon", "budgets", type=float, multiple=True, help="A budget to try. Repeat to compare.")
@click.option(
    "--mechanism",
    "mechanisms",
    type=MECHANISM,
    multiple=True,
    help="A mechanism to try. Repeat to compare.",
)
@mix_option
@click.option(
    "--link",
    metavar="NAME=CATEGORY",
    help="Move half of the people in this category to the strictest level, as if they had something to hide.",
)
@click.option(
    "--trials", type=click.IntRange(1, _MOST_TRIALS), default=20, show_default=True, help="How many runs."
)
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same result.")
@confidence_option
@independent_option
@format_option
@html_option
def simulate(
    study: vb.Study,
    data: Path,
    budgets: tuple[float, ...],
    mechanisms: tuple[str, ...],
    mix: str | None,
    link: str | None,
    output_format: str,
    html_file: Path | None,
    **choices: Any,
) -> None:
    """Try a study on a table, and report the error and how often the intervals cover the truth.

    Each row of DATA is one participant, who sends the same values in each round or wave that the study
    allows them. Scores are for everyone, and within each public group. The noise is seeded, so the output is
    not private. The HTML report shows the first trial of the first mechanism and budget.
    """
    from contextlib import ExitStack

    from veilband.lab.simulate import MOST_CATEGORIES, Setting, simulation

    studies = [
        study.changed(mechanism=mechanism, epsilon=budget)
        for mechanism in dict.fromkeys(mechanisms or [study.mechanism])
        for budget in dict.fromkeys(budgets or [study.epsilon])
    ]
    hidden = None if link is None else _category(study, link)
    setting = Setting(mix=parse_mix(study, mix), hidden=hidden, **choices)
    with ExitStack() as stack:
        with progress(f"Reading {data.name}") as advance:
            run = stack.enter_context(simulation(study, data, setting, advance))
        with progress(f"Simulating {setting.trials:,} trials") as advance:
            variants = list(zip(studies, run.scores(studies, advance), strict=True))
        rows = [_row(variant, score) for variant, scores in variants for score in scores]
        if output_format == "table":
            _show_scores(rows)
            _show_totals(variants)
            of_means = ", and in its unit for a mean" * bool(study.means)
            note(
                f"\nAverages of {setting.trials:,} trials of {run.reports:,} reports. Errors (root mean "
                f"square) and margins are in points for a category{of_means}. Coverage should be "
                f"{100 * setting.confidence:g}% or more, give or take chance: more --trials steady it."
            )
        else:
            document = {"study": study.name, "participants": run.participants, "reports": run.reports}
            document |= {"trials": setting.trials, "seed": setting.seed, "scores": rows}
            show(output_format, document, rows, list(rows[0]))
        if large := [group.name for group in study.groups if group.size > MOST_CATEGORIES]:
            note(f"There are no scores within {listed(large)}, which has over {MOST_CATEGORIES} categories.")
        if html_file:
            save_report(run.first_trial(studies[0]), html_file)


def _row(study: vb.Study, score: Score) -> dict[str, Any]:
    """A study without groups, or without means, gets no columns for them."""
    unused = ["attributes", *["among"] * (not study.groups), *_OF_MEANS * (not study.means)]
    row = {"mechanism": study.mechanism, "epsilon": study.epsilon, "attribute": " × ".join(score.attributes)}
    return row | {key: value for key, value in vars(score).items() if key not in unused}


def _category(study: vb.Study, text: str) -> tuple[int, int]:
    name, value = split_pair(text, "NAME=CATEGORY", "--link smoked=1")
    position = study.position(name)
    attribute = study.attributes[position]
    labels = attribute.categories
    return position, labels.index(value) if value in labels else attribute.code(value)


def _show_scores(rows: Sequence[Mapping[str, Any]]) -> None:
    names = ["mechanism", "epsilon", "attribute", *["among"] * ("among" in rows[0])]
    shown = [
        {**row, "coverage": f"{row['coverage']:.1%}", "among": row.get("among") or "everyone"} for row in rows
    ]
    shares = [
        row | {key: row[key] and float(f"{100 * row[key]:.3g}") for key in _IN_POINTS}
        for row in shown
        if row.get("true_mean") is None
    ]
    if shares:
        show_table(shares, [*names, *_IN_POINTS, "coverage"])
    if means := [row for row in shown if row.get("true_mean") is not None]:
        click.echo(nl=bool(shares))
        show_table(means, [*names, *_OF_MEANS, "error", "margin", "planned_margin", "coverage"])


def _show_totals(variants: Sequence[tuple[vb.Study, Sequence[Score]]]) -> None:
    from veilband.lab.scores import total_error

    if len(variants) > 1:
        totals = [total_error(*variant) for variant in variants]
        rows = [
            {"mechanism": study.mechanism, "epsilon": study.epsilon, "total_squared_error": total}
            | {"times_the_best": round(total / (min(totals) or 1), 2)}
            for (study, _), total in zip(variants, totals, strict=True)
        ]
        click.echo()
        show_table(rows, list(rows[0]))
