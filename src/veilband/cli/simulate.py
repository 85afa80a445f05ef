"""`veilband simulate`: a dry run of a study on a table, without servers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from veilband.cli.output import PATH, example, format_option, note, progress, show, show_table
from veilband.cli.plan import confidence_option, independent_option, mix_option, parse_mix
from veilband.cli.results import html_option, save_report
from veilband.errors import VeilbandError
from veilband.text import quoted

if TYPE_CHECKING:
    from veilband.study import Study

_MOST_TRIALS = 10_000
_MOST_PARTICIPANTS = 10**9
_IN_POINTS = ("error", "unbiased_error", "margin", "planned_margin")


@click.command(
    epilog=example(
        "veilband simulate study.toml pilot.csv",
        "veilband simulate study.toml pilot.csv --participants 50000 --epsilon 2 --epsilon 4",
        "veilband simulate study.toml pilot.csv --mechanism subset --mechanism projection",
    )
)
@click.argument("study_file", metavar="STUDY", type=PATH)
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
    type=click.Choice(["subset", "projection"], case_sensitive=False),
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
    study_file: Path,
    data: Path,
    participants: int | None,
    budgets: tuple[float, ...],
    mechanisms: tuple[str, ...],
    mix: str | None,
    link: str | None,
    trials: int,
    seed: int,
    confidence: float,
    assume_independent: bool,
    output_format: str,
    html_file: Path | None,
) -> None:
    """Try a study on a table, and report the error and how often the intervals cover the truth.

    Each row of DATA is one wearer's one report. The noise is seeded, so the output is not private.
    Nothing is sent. The HTML report shows the first trial of the first mechanism and budget.
    """
    from dataclasses import asdict

    from veilband.lab.simulate import Setting, simulate
    from veilband.study import Study

    study = Study.load(study_file)
    studies = [
        study.changed(mechanism=mechanism, epsilon=budget)
        for mechanism in dict.fromkeys(mechanisms or [study.mechanism])
        for budget in dict.fromkeys(budgets or [study.epsilon])
    ]
    setting = Setting(
        trials=trials,
        seed=seed,
        participants=participants,
        mix=parse_mix(study, mix),
        hidden=None if link is None else _category(study, link),
        confidence=confidence,
        assume_independent=assume_independent,
    )
    with progress(f"Simulating {data.name}") as advance:
        outcomes = simulate(studies, data, setting, advance)
    rows = [
        {"mechanism": each.mechanism, "epsilon": each.epsilon, "attribute": " × ".join(score.attributes)}
        | {key: value for key, value in asdict(score).items() if key != "attributes"}
        for each, outcome in zip(studies, outcomes, strict=True)
        for score in outcome.scores
    ]
    reports = outcomes[0].first_trial.reports
    if output_format == "table":
        _show_scores(rows, len(studies))
        note(
            f"\nMeans of {trials:,} trials of {reports:,} reports. Errors (root mean square) and margins "
            f"are in points for a category. Coverage should be {100 * confidence:g}% or more, "
            "give or take chance: more --trials steady it."
        )
    else:
        document = {"study": study.name, "reports": reports, "trials": trials, "seed": seed, "scores": rows}
        show(output_format, document, rows, list(rows[0]))
    save_report(outcomes[0].first_trial, html_file)


def _category(study: Study, text: str) -> tuple[int, int]:
    name, sign, value = text.partition("=")
    if not sign:
        raise VeilbandError(f"The link {quoted(text)} cannot be read. Give NAME=CATEGORY, such as smoked=1.")
    position = study.position(name)
    attribute = study.attributes[position]
    labels = attribute.categories
    return position, labels.index(value) if value in labels else attribute.code(value)


def _show_scores(rows: Sequence[Mapping[str, Any]], variants: int) -> None:
    shown = [
        {**row, "coverage": f"{row['coverage']:.1%}"}
        | {key: None if row[key] is None else float(f"{100 * row[key]:.3g}") for key in _IN_POINTS}
        for row in rows
    ]
    show_table(shown, ["mechanism", "epsilon", "attribute", *_IN_POINTS, "coverage"])
    if variants > 1:
        each = len(rows) // variants
        totals = [
            sum(row["squared_error"] for row in rows[at : at + each]) for at in range(0, len(rows), each)
        ]
        columns = ["mechanism", "epsilon", "total_squared_error", "times_the_best"]
        click.echo()
        show_table(
            [
                {**row, "total_squared_error": total, "times_the_best": round(total / (min(totals) or 1), 2)}
                for row, total in zip(rows[::each], totals, strict=True)
            ],
            columns,
        )
