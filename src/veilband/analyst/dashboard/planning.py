"""The planning panel: participants, ε and the mix of levels against the margin."""

from functools import lru_cache, partial

from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form
from veilband.errors import DataError
from veilband.results import charts
from veilband.results.cards import Card
from veilband.results.rows import Row
from veilband.results.tables import Column, Table, name_column
from veilband.results.views import View
from veilband.results.wording import JOIN, plus_minus
from veilband.stats.planner import plan_for
from veilband.stats.sizing import margins, participants_needed
from veilband.study import limits
from veilband.text import as_csv

MIXES = {
    "even": "Even",
    "observed": "As so far",
    "private": "All most private",
    "open": "All least private",
    "custom": "Set by hand",
}

# The curve runs from a tenth of the participants to ten times as many.
_CURVE = [10 ** (step / 6) for step in range(-6, 7)]

_plan_for = lru_cache(maxsize=8)(plan_for)


def planning(analyst: Analyst, form: Form) -> View:
    participants = round(form.number("participants", "the participants", 1, limits.EXPECTED_USERS))
    epsilon = form.number("epsilon", "the budget ε", *limits.EPSILON)
    target = form.number("target", "the target margin", 0.01, 49) / 100
    study, mix = analyst.study, _mix(analyst, form)
    plan = analyst.plan if epsilon == study.epsilon else _plan_for(study.changed(epsilon=epsilon))
    chosen = set(form.attributes)

    def widest(size: int) -> float:
        return max(each.overall for each in margins(plan, size, mix) if chosen.issuperset(each.attributes))

    rows: list[Row] = [
        {
            "attribute": JOIN.join(margin.attributes),
            "margin": margin.overall,
            "participants_needed": need.overall,
            "margin_per_round": margin.per_round,
        }
        for margin, need in zip(
            margins(plan, participants, mix), participants_needed(plan, target, mix), strict=True
        )
        if chosen.issuperset(margin.attributes)
    ]
    sizes = {round(participants * factor) for factor in _CURVE}
    curve = {size: widest(size) for size in sizes if 1 <= size <= limits.EXPECTED_USERS}
    needs = [row["participants_needed"] for row in rows]
    needed = f"Participants for {plus_minus(target)}"
    columns = [name_column("attribute"), Column("margin", lambda row: plus_minus(row["margin"]))]
    if study.rounds:
        columns.append(Column("margin in one round", lambda row: plus_minus(row["margin_per_round"])))
    columns.append(Column("participants needed", lambda row: _people(row["participants_needed"])))
    card = Card(
        "Margin against participants",
        "Half the widest 95% interval to expect, over the ticked attributes and their cross-tabs.",
        partial(charts.sizing, curve, participants, target),
        [Table("By attribute", rows, columns, open=True)],
    )
    headlines = {
        f"Margin with {participants:,}": plus_minus(curve[participants]),
        needed: _people(None if None in needs else max(needs)),
    }
    return View([card], headlines=headlines, csv=lambda: as_csv(rows, list(rows[0])))


def _mix(analyst: Analyst, form: Form) -> list[float] | None:
    levels = range(len(analyst.study.levels))
    match form.choice("mix", list(MIXES)):
        case "observed":
            counts = [row["reports"] for row in analyst.query(()).level_rows()]
            if not any(counts):
                raise DataError("There are no reports yet to take a mix of levels from. Choose another mix.")
            return counts
        case "private":
            return [float(level == levels[0]) for level in levels]
        case "open":
            return [float(level == levels[-1]) for level in levels]
        case "custom":
            return [form.number(f"level{level}", "each level's part", 0, 1_000_000) for level in levels]
    return None


def _people(count: int | None) -> str:
    return "out of reach" if count is None else f"{count:,}"
