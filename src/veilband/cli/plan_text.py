"""What `veilband plan` prints for people, from the rows that it prints for programs."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from veilband.cli.output import note, show_table
from veilband.text import percent_up, printable

Row = Mapping[str, Any]


def show_sizes(rows: Sequence[Row], margin: float, per_round: bool) -> None:
    need = f"participants for {points(margin)}"
    lines = [
        {
            "figure": title(row),
            "margin, points": _margin(row, "margin"),
            "in one round": _margin(row, "margin_per_round"),
            need: _people(row["participants_needed"]),
            f"{need} in one round": _people(row["participants_needed_per_round"]),
        }
        for row in rows
    ]
    show_table(lines, [heading for heading in lines[0] if per_round or "one round" not in heading])
    if any(row["range_width"] for row in rows):
        _paragraph("A mean's margin is in its own unit. For the participants, a point is 1% of its range.")


def show_power(rows: Sequence[Row], participants: int, wanted: float) -> None:
    between = rows[0]["between"]
    sides = "periods" if between.casefold() == "period" else f"equally large categories of {between}"
    _paragraph(f"To detect a difference between two {sides}, in a two-sided test:\n")
    lines = [
        {
            "figure": row["figure"],
            "difference": f"{row['difference']:g}" if row["mean"] else f"{100 * row['difference']:g} points",
            f"power with {participants:,}": f"{row['power']:.0%}",
            f"participants in all for {100 * wanted:g}%": _people(row["participants_needed"]),
        }
        for row in rows
    ]
    show_table(lines, list(lines[0]))


def show_levels(levels: Sequence[Row], per_device: int) -> None:
    held = f"all of a wearer's {per_device} reports" if per_device > 1 else "a wearer's report"
    _paragraph(
        f"What each level means. Suppose someone holds {held}, and knows that the truth is one of\n"
        "two equally likely records. A blind guess is right 50% of the time. Now, at most:\n"
    )
    lines = [
        {
            "weight": level["weight"],
            "people": f"{level['people']:.0%}",
            "ε a report": level["epsilon"],
            f"ε of all {per_device} reports" if per_device > 1 else "ε of the study": level["total_epsilon"],
            "right guesses": f"{percent_up(level['best_guess']):.1f}%",
        }
        for level in levels
    ]
    show_table(lines, list(lines[0]))


def show_tampering(rows: Sequence[Row], dishonest: float) -> None:
    if judged := [row for row in rows if row["dishonest_shift"] is not None]:
        worst = max(judged, key=lambda row: row["dishonest_shift"])
        _paragraph(
            f"If {dishonest:.0%} of the devices were dishonest, they could move a share by up to about "
            f"{100 * worst['dishonest_shift']:.1f} points\nunnoticed ({title(worst)}). A higher "
            "lowest_weight lessens that. A level that is noticed is left out."
        )


def warn_if_thin(rows: Sequence[Row]) -> None:
    from veilband.stats.estimates import THIN_MARGIN

    for within, which in (False, "some margins"), (True, "some margins within groups"):
        chosen = [row for row in rows if bool(row["within"]) == within]
        overall, per_round = (
            max((row[key] for row in chosen), default=0) for key in ("margin", "margin_per_round")
        )
        if per_round > THIN_MARGIN:
            where, more = ("", "") if overall > THIN_MARGIN else (" in a single round", "longer rounds, ")
            note(
                f"Warning: {which}{where} are wider than ±{100 * THIN_MARGIN:g} points, too wide to act on. "
                f"Try {more}more participants, fewer attributes or categories, or a larger ε. "
                "`veilband plan` compares them."
            )
            return


def title(row: Row) -> str:
    name = f"mean of {row['attribute']}" if row["range_width"] else str(row["attribute"])
    return f"{name} within {row['within']}" if row["within"] else name


def points(share: float) -> str:
    return f"±{100 * share:.{1 if share >= 0.001 else 3}f}"


def _margin(row: Row, key: str) -> str:
    if not (width := row["range_width"]):
        return points(row[key])
    amount = row[key] * width
    return f"±{amount:,.0f}" if amount >= 100 else f"±{amount:.3g}"


def _people(count: int | None) -> str:
    return "out of reach" if count is None else f"{count:,}"


def _paragraph(text: str) -> None:
    click.echo(f"\n{printable(text)}")
