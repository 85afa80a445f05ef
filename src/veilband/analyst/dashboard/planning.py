"""The planning view: participants, ε and the mix of levels against the margin and the power."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form
from veilband.errors import DataError
from veilband.privacy.plan import Plan
from veilband.results import charts
from veilband.results.cards import Card
from veilband.results.rows import Row
from veilband.results.tables import Column, Section, Table, count_column, name_column, plain_table
from veilband.results.views import View
from veilband.results.wording import JOIN, labels, percent, plus_minus
from veilband.stats.planner import plan_for
from veilband.stats.power import Comparison, participants_to_detect, power
from veilband.stats.sizing import PlannedFigure, Sizing, level_mix
from veilband.study import Study, limits
from veilband.text import counted

MIXES = {
    "even": "Even",
    "observed": "As so far",
    "private": "All most private",
    "open": "All least private",
    "custom": "Set by hand",
}

# The curve runs from a tenth of the participants to ten times as many.
_CURVE = [10 ** (step / 6) for step in range(-6, 7)]
_WANTED_POWER = 0.8


@dataclass(frozen=True)
class _Design:
    plan: Plan
    participants: int
    mix: Sequence[float]

    @property
    def sizes(self) -> list[int]:
        sizes = {round(self.participants * factor) for factor in _CURVE}
        return sorted(size for size in sizes if 1 <= size <= limits.EXPECTED_USERS)


def planning(analyst: Analyst, form: Form) -> View:
    participants = round(
        form.number("participants", "the participants", 1, limits.EXPECTED_USERS, whole=True)
    )
    epsilon = form.number("epsilon", "the budget ε", *limits.EPSILON)
    target = form.number("target", "the target margin", 0.01, 49) / 100
    study, mix = analyst.study, level_mix(analyst.study, _mix(analyst, form)).tolist()
    plan = analyst.plan if epsilon == study.epsilon else plan_for(study.changed(epsilon=epsilon))
    design = _Design(plan, participants, mix)
    card, headlines = _margin_card(design, form, target)
    levels = [
        f"{percent(share)} at weight {level}" for level, share in zip(study.levels, mix, strict=True) if share
    ]
    inputs = [
        counted(participants, "participant"),
        f"ε = {epsilon:g}",
        ", ".join(levels),
        f"target {_goal(target)}",
    ]
    inputs += [f"among {name} = {category}" for name, category in form.among.items()]
    cards = [card, _power_card(design, form)] if study.groups or study.round_count > 1 else [card]
    notes = ["These figures are for even shares and groups of equal size, with everyone reporting."]
    return View(" · ".join(inputs), cards, notes=notes, headlines=headlines)


def _margin_card(design: _Design, form: Form, target: float) -> tuple[Card, dict[str, str]]:
    """The card, and the headlines that it gives."""
    study, chosen, goal = form.study, set(form.attributes), _goal(target)
    sizing, parts = Sizing(design.plan, design.mix), _parts(study, form.among)
    spans = {"": "By attribute"}
    if study.round_count > 1:
        spans = {"": "All rounds pooled", "_per_round": "In one round"}

    def row_of(figure: PlannedFigure) -> Row:
        """A mean's margin is in its own unit, and the target in points does not apply to it."""
        mean, people = bool(figure.range_width), max(design.participants // parts, 1)
        row: Row = {"attribute": labels(study, figure.attributes) + ", mean" * mean}
        row |= {"figure": "mean" if mean else "share", "within": JOIN.join(figure.within)}
        for suffix, per_round in ("", False), ("_per_round", True):
            needed = None if mean else sizing.needed(figure, target, per_round)
            row[f"margin{suffix}"] = (figure.range_width or 1) * sizing.margin(figure, people, per_round)
            row[f"participants_needed{suffix}"] = needed and parts * needed
        return row

    ticked = [each for each in sizing.figures if chosen.intersection(each.attributes)]
    rows = [row_of(each) for each in ticked if not form.among.keys() & each.within]
    tables = [_margin_table(title, rows, suffix, goal) for suffix, title in spans.items()]
    heading = "Margin against participants"
    if not (plain := [row for row in rows if row["figure"] == "share" and not row["within"]]):
        return Card(heading, "Half the 95% interval to expect.", tables=tables), {}
    curve = {
        size: max(sizing.margin(each, max(size // parts, 1)) for each in ticked if each in sizing.targets)
        for size in design.sizes
    }
    headlines = {f"Margin with {design.participants:,}": plus_minus(curve[design.participants])}
    headlines[f"Participants for {goal}"] = _most(plain, "participants_needed")
    if study.round_count > 1:
        headlines[f"For {goal} in one round"] = _most(plain, "participants_needed_per_round")
    note = "Half the widest 95% interval to expect, over the ticked attributes and their cross-tabs."
    chart = partial(charts.sizing, curve, design.participants, target, "Margin, ± points", plus_minus)
    return Card(heading, note, chart, tables, wide=True), headlines


def _parts(study: Study, among: Mapping[str, str]) -> int:
    """A filter keeps one in so many of the participants."""
    return study.strata // len(study.strata_among(among))


def _margin_table(title: str, rows: Sequence[Row], suffix: str, goal: str) -> Table:
    def margin(row: Row) -> str:
        width = row[f"margin{suffix}"]
        return plus_minus(width) if row["figure"] == "share" else f"±{float(f'{width:.3g}'):,.12g}"

    def needed(row: Row) -> str:
        return _most([row], f"participants_needed{suffix}") if row["figure"] == "share" else ""

    sections = [
        Section(
            within and f"Within one category of {within}", [row for row in rows if row["within"] == within]
        )
        for within in dict.fromkeys(row["within"] for row in rows)
    ]
    columns = [name_column("attribute"), Column("margin", margin), Column(f"participants for {goal}", needed)]
    return Table(title, columns, sections, open=not suffix)


def _power_card(design: _Design, form: Form) -> Card:
    study, heading = form.study, "Power against participants"
    if (measure := form.measure) is None:
        return Card(heading, "Tick the categories whose share you want to compare.")
    outcome, between = measure.outcome(study), form.between
    # A share's difference is typed in points.
    scale, unit = (100, " points") if measure.kind == "share" else (1, "")
    widest = scale * (outcome.range[1] - outcome.range[0])
    typed = form.number("difference", "the difference", 0, widest) if form.text("difference") else widest / 10
    comparison = Comparison(outcome=outcome, between=between, difference=typed / scale, mix=design.mix)
    parts = _parts(study, {name: one for name, one in form.among.items() if name != between})
    try:
        curve = {size: power(design.plan, comparison, max(size // parts, 1)) for size in design.sizes}
        needed = participants_to_detect(design.plan, comparison, _WANTED_POWER)
    except DataError as error:
        return Card(heading, str(error))
    enough = f"{parts * needed:,} participants give" if needed else "No number of participants gives"
    now = f"Power is {percent(curve[design.participants])} with {design.participants:,}"
    lead = f"{now}. {enough} {_WANTED_POWER:.0%}."
    amount = f"{typed:,.12g}{unit}"
    note = f"To detect a difference of {amount} by {between} in the {measure.words(study)}, with p < 0.05."
    asked = {"outcome": measure.words(study), "between": between, "difference": comparison.difference}
    rows = [asked | {"participants": size, "power": chance} for size, chance in curve.items()]
    columns = [count_column("participants"), Column("power", lambda row: percent(row["power"]))]
    chart = partial(charts.sizing, curve, design.participants, _WANTED_POWER, "Power, %", percent)
    return Card(heading, note, chart, [plain_table(columns, rows)], lead=lead, wide=True)


def _mix(analyst: Analyst, form: Form) -> list[float] | None:
    levels = range(len(analyst.study.levels))
    match form.choice("mix", MIXES):
        case "observed":
            counts = [row["reports"] for row in analyst.query((), (), figures=False).level_rows()]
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


def _most(rows: Sequence[Row], key: str) -> str:
    counts = [row[key] for row in rows]
    return "out of reach" if None in counts else f"{max(counts):,}"


def _goal(target: float) -> str:
    return f"±{100 * target:g} points"
