"""The dashboard's views of the reports. Each asks the collector afresh, through the analyst's queries."""

from collections.abc import Sequence

from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form
from veilband.results import cards
from veilband.results.cards import Card
from veilband.results.findings import Finding, margin
from veilband.results.result import Result
from veilband.results.views import View
from veilband.results.wording import intervals, plus_minus
from veilband.study import Study
from veilband.text import as_csv

_MOST_DEFAULT_PERIODS = 31


def groupings(study: Study) -> list[str]:
    """The periods that a study's rounds can be pooled into, first the one that suits its length."""
    if study.rounds is None:
        return ["round"]
    longer = {"day": ["week", "month"], "week": ["month"], "month": []}[study.rounds.every]
    options = ["round", *longer]
    if longer and study.round_count > _MOST_DEFAULT_PERIODS:
        options.insert(0, options.pop(1))
    return options


def shares(analyst: Analyst, form: Form) -> View:
    result = analyst.query(form.attributes, start=form.start, end=form.end)
    return _of(result, cards.attribute_cards(result), wide=False)


def trends(analyst: Analyst, form: Form) -> View:
    if analyst.study.rounds is None:
        return _empty(
            "This study has no rounds, so there are no trends. A study file sets them under [rounds]."
        )
    by = form.choice("by", groupings(analyst.study))
    result = analyst.query(form.attributes, start=form.start, end=form.end, by=by)
    return _of(result, cards.attribute_cards(result), wide=False)


def crosstabs(analyst: Analyst, form: Form) -> View:
    study = analyst.study
    declared = [[study.attributes[position].name for position in group] for group in study.crosstabs]
    if not declared:
        return _empty("This study has no cross-tabs. A study file declares them with the key crosstabs.")
    if not (chosen := [names for names in declared if set(names) & set(form.attributes)]):
        return _empty("No cross-tab holds the ticked attributes. Tick others, or none to see them all.")
    result = analyst.query(crosstabs=chosen, start=form.start, end=form.end)
    return _of(result, cards.crosstab_cards(result), wide=True)


def participation(analyst: Analyst, form: Form) -> View:
    by = form.choice("by", groupings(analyst.study))
    counts = analyst.query((), start=form.start, end=form.end, by=by)
    pooled = analyst.query(form.attributes, start=form.start, end=form.end)
    rows = [
        {"period": period.label, "weight": level["weight"], "epsilon": level["epsilon"], "reports": reports}
        for period in counts.answer.periods
        for level, reports in zip(counts.level_rows(), period.estimates.reports_by_level, strict=True)
    ]
    return View(
        cards.participation_cards(counts),
        [finding for finding in pooled.findings() if finding.kind != "thin"],
        _headlines(counts),
        csv=lambda: as_csv(rows, list(rows[0])),
    )


def _of(result: Result, drawn: Sequence[Card], wide: bool) -> View:
    return View(drawn, result.findings(), _headlines(result), wide, result.to_csv)


def _empty(text: str) -> View:
    return View(findings=[Finding("empty", (), text)])


def _headlines(result: Result) -> dict[str, str]:
    if not result.reports:
        return {}
    budgets = sum(level["epsilon"] * level["share"] for level in result.level_rows())
    headlines = {"Reports": f"{result.reports:,}"}
    if len(result.answer.periods) > 1:
        headlines["Periods with reports"] = f"{len(result.reported):,} of {len(result.answer.periods):,}"
    if margins := [margin(each) for period in result.reported for each in result.shown(period)]:
        headlines[f"Widest {intervals(result.answer.confidence)}"] = plus_minus(max(margins))
    return headlines | {"Mean budget chosen": f"ε = {budgets:.3g}"}
