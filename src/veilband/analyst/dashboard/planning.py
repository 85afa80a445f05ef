"""The planning panel: participants, ε and the mix of levels against the margin."""

from functools import partial

from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form
from veilband.errors import DataError
from veilband.results import charts
from veilband.results.cards import Card
from veilband.results.rows import Row
from veilband.results.tables import Column, Section, Table, name_column
from veilband.results.views import View
from veilband.results.wording import counted, labels, percent, plus_minus
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Margin, level_mix, margins, participants_needed
from veilband.study import limits

MIXES = {
    "even": "Even",
    "observed": "As so far",
    "private": "All most private",
    "open": "All least private",
    "custom": "Set by hand",
}

# The curve runs from a tenth of the participants to ten times as many.
_CURVE = [10 ** (step / 6) for step in range(-6, 7)]


def planning(analyst: Analyst, form: Form) -> View:
    participants = round(
        form.number("participants", "the participants", 1, limits.EXPECTED_USERS, whole=True)
    )
    epsilon = form.number("epsilon", "the budget ε", *limits.EPSILON)
    target = form.number("target", "the target margin", 0.01, 49) / 100
    study, mix = analyst.study, level_mix(analyst.study, _mix(analyst, form)).tolist()
    plan = analyst.plan if epsilon == study.epsilon else plan_for(study.changed(epsilon=epsilon))
    # Groups are taken to be of equal size, so a filter keeps one in so many participants.
    parts = study.strata // len(study.strata_among(form.among))
    chosen, goal = set(form.attributes), f"±{100 * target:g} points"

    def widths(size: int) -> list[Margin]:
        return [
            each for each in margins(plan, max(size // parts, 1), mix) if chosen.intersection(each.attributes)
        ]

    needs = {need.attributes: need for need in participants_needed(plan, target, mix)}
    rows: list[Row] = [
        {
            "attribute": labels(study, width.attributes),
            "margin": width.overall,
            "participants_needed": (need := needs[width.attributes]).overall and parts * need.overall,
            "margin_per_round": width.per_round,
            "participants_needed_per_round": need.per_round and parts * need.per_round,
        }
        for width in widths(participants)
    ]
    cards, headlines = [], {}
    if rows:
        sizes = {round(participants * factor) for factor in _CURVE}
        curve = {
            size: max(each.overall for each in widths(size))
            for size in sizes
            if 1 <= size <= limits.EXPECTED_USERS
        }
        note = "Half the widest 95% interval to expect, over the ticked attributes and their cross-tabs."
        chart = partial(charts.sizing, curve, participants, target)
        tables = [_table("By attribute" if study.round_count == 1 else "All rounds pooled", rows, "", goal)]
        headlines[f"Margin with {participants:,}"] = plus_minus(curve[participants])
        headlines[f"Participants for {goal}"] = _most(rows, "participants_needed")
        if study.round_count > 1:
            tables.append(_table("In one round", rows, "_per_round", goal))
            headlines[f"For {goal} in one round"] = _most(rows, "participants_needed_per_round")
        cards.append(Card("Margin against participants", note, chart, tables, wide=True))
    levels = ", ".join(
        f"{percent(share)} at weight {level}" for level, share in zip(study.levels, mix, strict=True) if share
    )
    among = "".join(f" · among {name} = {category}" for name, category in form.among.items())
    summary = f"{counted(participants, 'participant')} · ε = {epsilon:g} · {levels} · target {goal}{among}"
    notes = ["These figures are for even shares and groups of equal size, with everyone reporting."]
    return View(summary, cards, notes=notes, headlines=headlines)


def _table(title: str, rows: list[Row], suffix: str, goal: str) -> Table:
    margin = Column("margin", lambda row: plus_minus(row[f"margin{suffix}"]))
    needed = Column(f"participants for {goal}", lambda row: _most([row], f"participants_needed{suffix}"))
    return Table(title, [name_column("attribute"), margin, needed], [Section("", rows)], open=True)


def _mix(analyst: Analyst, form: Form) -> list[float] | None:
    levels = range(len(analyst.study.levels))
    match form.choice("mix", MIXES):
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


def _most(rows: list[Row], key: str) -> str:
    counts = [row[key] for row in rows]
    return "out of reach" if None in counts else f"{max(counts):,}"
