"""`veilband plan`: what a study will be able to tell, before it starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import veilband as vb
from veilband.cli import plan_text
from veilband.cli.assumptions import (
    confidence_option,
    independent_option,
    mix_option,
    parse_mix,
    study_argument,
)
from veilband.cli.output import example, format_option, note, show
from veilband.text import printable

if TYPE_CHECKING:
    from veilband.privacy.plan import Plan
    from veilband.stats.outcomes import Outcome
    from veilband.stats.sizing import Sizing

_DEFAULT_PARTICIPANTS = 10_000
_DISHONEST = 0.01
_LATER_COLUMNS = ("within", "range_width")


@click.command(
    epilog=example(
        "veilband plan study.toml --participants 20000",
        "veilband plan study.toml --margin 0.02 --mix 1/2=30,1=70 --epsilon 6",
        "veilband plan study.toml --difference 0.1 --between arm --attribute steps --at-least 8000",
    )
)
@study_argument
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
@click.option(
    "--difference",
    type=float,
    help="Also give the power to detect this difference: 0.1 is 10 points, and a mean's is in its own unit.",
)
@click.option(
    "--between", metavar="GROUP", help="A public group, or period. [default: the first group, else period]"
)
@click.option("--attribute", metavar="NAME", help="The outcome. [default: each attribute]")
@click.option("--at-least", type=float, metavar="X", help="Its share at this edge or above.")
@click.option("--below", type=float, metavar="X", help="Its share below this edge.")
@click.option(
    "--category",
    "categories",
    multiple=True,
    metavar="C",
    help="Its share in this category. [default: the upper half]",
)
@click.option("--mean", is_flag=True, help="Its mean.")
@click.option(
    "--baseline", type=float, help="The figure without the difference. [default: around the middle]"
)
@click.option(
    "--sd", "deviation", type=float, help="For a mean, the values' standard deviation. [default: wide]"
)
@click.option(
    "--missing", type=float, default=0.0, help="The part of the people without a value, such as 0.1."
)
@click.option("--power", "wanted", type=float, default=0.8, show_default=True, help="The power wanted.")
@format_option
def plan(
    study: vb.Study,
    participants: int | None,
    margin: float,
    epsilon: float | None,
    mix: str | None,
    confidence: float,
    assume_independent: bool,
    wanted: float,
    output_format: str,
    **compared: Any,
) -> None:
    """Show the margins that a study will have, and the participants that a margin or a comparison needs.

    A margin is half the width of a category's interval. The figures are for even shares and equal groups,
    with everyone reporting. A rare category's interval is narrower, since it stops at 0.
    """
    from veilband.device.spending import DEFAULT_CAP, check_within_cap
    from veilband.stats.planner import plan_for
    from veilband.stats.plausibility import unnoticed_shifts
    from veilband.stats.sizing import Sizing

    study = study if epsilon is None else study.changed(epsilon=epsilon)
    if participants is None:
        participants = study.expected_users or _DEFAULT_PARTICIPANTS
    planned = plan_for(study)
    setting: dict[str, Any] = {
        "mix": parse_mix(study, mix),
        "confidence": confidence,
        "assume_independent": assume_independent,
    }
    sizing = Sizing(planned, **setting)
    rows = _margin_rows(sizing, participants)
    honest = (1 - _DISHONEST) * participants * sizing.people
    shifts = unnoticed_shifts(planned, honest, _DISHONEST * participants)
    for row, figure, shift in zip_longest(rows, sizing.figures, shifts):
        row["participants_needed"] = sizing.needed(figure, margin)
        row["participants_needed_per_round"] = sizing.needed(figure, margin, per_round=True)
        row["dishonest_shift"] = shift
    powers = list(_power_rows(planned, participants, wanted, setting, **compared))
    levels = _level_rows(study, sizing.people.tolist())
    if output_format == "table":
        heading = (
            f"{study.name}: ε = {study.epsilon:g}, {study.mechanism}, {participants:,} participants, "
            f"{100 * confidence:g}% intervals"
        )
        click.echo(printable(heading) + "\n")
        plan_text.show_sizes(rows, margin, per_round=study.round_count > 1)
        if powers:
            plan_text.show_power(powers, participants, wanted)
        plan_text.show_levels(levels, study.per_device)
        plan_text.show_tampering(rows, _DISHONEST)
    else:
        asked = {"participants": participants, "margin": margin, "confidence": confidence}
        about = {"study": study.name, "epsilon": study.epsilon, "assume_independent": assume_independent}
        whole = len(study.targets)
        found = {"attributes": rows[:whole], "figures": rows[whole:], "power": powers, "levels": levels}
        columns = powers or rows
        show(
            output_format, about | asked | found, columns, sorted(columns[0], key=_LATER_COLUMNS.__contains__)
        )
    plan_text.warn_if_thin(rows)
    check_within_cap(study)
    if past := [level["weight"] for level in levels if level["total_epsilon"] > DEFAULT_CAP]:
        note(
            f"Warning: from the weight {past[0]} up, the study's total passes a device's default cap of "
            f"{DEFAULT_CAP}. Wearers would have to raise their cap, or choose a stricter level."
        )


def plan_to_register(study_file: Path) -> Plan:
    from veilband.device.spending import check_within_cap
    from veilband.stats.planner import plan_for

    check_within_cap(study := vb.Study.load(study_file))
    return plan_for(study)


def note_sizing(planned: Plan) -> None:
    """Say on standard error what margins to expect, if the study says how many will take part."""
    from veilband.stats.sizing import Sizing

    study = planned.study
    if study.expected_users:
        rows = _margin_rows(Sizing(planned), study.expected_users)
        note(f"With {study.expected_users:,} participants, evenly over the levels, expect 95% intervals of")
        for row in rows:
            in_one = f" ({plan_text.points(row['margin_per_round'])} in one round)" * (study.round_count > 1)
            of_range = " of its range" * bool(row["range_width"])
            note(
                f"  {plan_text.points(row['margin']):>5} points{of_range} for {plan_text.title(row)}{in_one}"
            )
        plan_text.warn_if_thin(rows)


def _margin_rows(sizing: Sizing, participants: int) -> list[dict[str, Any]]:
    return [
        {
            "attribute": " × ".join(each.attributes),
            "within": " × ".join(each.within) or None,
            "range_width": each.range_width,
            "margin": sizing.margin(each, participants),
            "margin_per_round": sizing.margin(each, participants, per_round=True),
        }
        for each in sizing.figures
    ]


def _power_rows(
    planned: Plan,
    participants: int,
    wanted: float,
    setting: dict[str, Any],
    between: str | None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    from veilband.stats.power import Comparison, default_between, participants_to_detect, power

    assumed = {key: options.pop(key) for key in ("difference", "baseline", "deviation", "missing")}
    if assumed["difference"] is None:
        if between or {*assumed.values(), *options.values()} - {None, False, ()}:
            raise click.UsageError("Say what to detect with --difference, such as 0.1 for 10 points.")
        return
    between = between or default_between(planned.study)
    for name, each in _outcomes(planned.study, **options):
        comparison = Comparison(outcome=each, between=between, **assumed, **setting)
        yield {
            "figure": name,
            "mean": each.counted is None,
            "between": between,
            "difference": comparison.difference,
            "power": power(planned, comparison, participants),
            "participants_needed": participants_to_detect(planned, comparison, wanted),
        }


def _outcomes(
    study: vb.Study,
    attribute: str | None,
    at_least: float | None,
    below: float | None,
    categories: Sequence[str],
    mean: bool,
) -> Iterator[tuple[str, Outcome]]:
    from veilband.stats.outcomes import mean_outcome, share_outcome

    named = at_least is not None or below is not None or bool(categories)
    if named and mean:
        raise click.UsageError("Ask for a share or for --mean, not both.")
    if attribute is not None:
        positions = [study.position(attribute)]
    elif mean or not study.targets:
        positions = list(study.means) or [0]
    else:
        positions = [target[0] for target in study.targets if len(target) == 1]
    if named and len(positions) > 1:
        raise click.UsageError("Name the outcome with --attribute.")
    for position in positions:
        each = study.attributes[position]
        if mean or not (named or each.has_categories):
            yield f"mean of {each.name}", mean_outcome(study, position)
            continue
        labels = categories or (None if named else each.with_value[len(each.with_value) // 2 :])
        outcome = share_outcome(study, position, at_least=at_least, below=below, categories=labels)
        first, *rest = (each.categories[code] for code in sorted(outcome.counted or ()))
        others = f" and {len(rest)} more" if len(rest) > 2 else ", ".join(["", *rest])
        yield f"{each.name}: {first}{others}", outcome


def _level_rows(study: vb.Study, people: Sequence[float]) -> list[dict[str, Any]]:
    from veilband.privacy.odds import best_guess

    budgets = map(study.budget, range(len(people)))
    return [
        {
            "weight": str(weight),
            "people": share,
            "epsilon": float(budget),
            "total_epsilon": float(budget * study.per_device),
            "best_guess": best_guess(budget * study.per_device),
        }
        for weight, share, budget in zip(study.levels, people, budgets, strict=True)
    ]
