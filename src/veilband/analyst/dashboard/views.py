"""The dashboard's views of the reports. Each asks the collector afresh, through the analyst's queries."""

from collections.abc import Sequence
from dataclasses import replace

from veilband.analyst import comparing
from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form, comparable
from veilband.results import cards
from veilband.results.findings import Finding, margin
from veilband.results.result import Result
from veilband.results.views import View
from veilband.results.wording import intervals, plus_minus


def shares(analyst: Analyst, form: Form) -> View:
    result = _one_period(analyst, form, form.attributes)
    return _of(result, cards.attribute_cards(result))


def compare(analyst: Analyst, form: Form) -> View:
    if not comparable(analyst.study):
        return _empty("This study has no groups, cross-tabs or rounds, so there is nothing to compare.")
    if (measure := form.measure) is None:
        return _empty("Tick the categories whose share you want to compare.")
    among = {name: category for name, category in form.among.items() if name != form.between}
    comparison = comparing.compare(
        analyst, measure, form.between, among=among, by=form.by, wave=form.text("wave"), **form.dates
    )
    return replace(comparison.view, summary=comparison.result.summary)


def trends(analyst: Analyst, form: Form) -> View:
    if analyst.study.rounds is None:
        return _empty(
            "This study has no rounds, so there are no trends. A study file sets them under [rounds]."
        )
    result = _ask(analyst, form, form.attributes, by=form.by)
    return _of(result, cards.attribute_cards(result))


def crosstabs(analyst: Analyst, form: Form) -> View:
    study = analyst.study
    declared = [[study.attributes[position].name for position in each] for each in study.crosstabs]
    if not declared:
        return _empty("This study has no cross-tabs. A study file declares them with the key crosstabs.")
    if not (chosen := [names for names in declared if set(names) & set(form.attributes)]):
        return _empty("No cross-tab holds the ticked attributes. Tick others, or none to see them all.")
    result = _one_period(analyst, form, (), chosen)
    return _of(result, cards.crosstab_cards(result))


def participation(analyst: Analyst, form: Form) -> View:
    counts = _ask(analyst, form, (), by=form.by)
    view = _of(counts, cards.participation_cards(counts))
    found = [finding for finding in _ask(analyst, form, form.attributes).findings() if finding.kind != "thin"]
    headlines = {"Reports": f"{counts.reports:,}", "Waiting for their batch": f"{counts.waiting:,}"}
    return replace(view, findings=found, headlines=headlines | dict(view.headlines) if counts.reports else {})


def _ask(
    analyst: Analyst,
    form: Form,
    attributes: Sequence[str],
    crosstabs: Sequence[Sequence[str]] = (),
    by: str = "all",
) -> Result:
    return analyst.query(attributes, crosstabs, by=by, among=form.among, figures=False, **form.dates)


def _one_period(
    analyst: Analyst, form: Form, attributes: Sequence[str], crosstabs: Sequence[Sequence[str]] = ()
) -> Result:
    """The rounds pooled, or one wave: a baseline and its follow-up make no sense together."""
    if analyst.study.rounds and analyst.study.rounds.waves:
        return comparing.one_wave(_ask(analyst, form, attributes, crosstabs, "round"), form.text("wave"))
    return _ask(analyst, form, attributes, crosstabs)


def _of(result: Result, drawn: Sequence[cards.Card]) -> View:
    findings = result.findings()
    if not drawn:
        return View(findings=findings, notes=result.notes())
    return View(result.summary, drawn, findings, result.notes(), _headlines(result))


def _empty(text: str) -> View:
    return View(findings=[Finding("empty", (), text)])


def _headlines(result: Result) -> dict[str, str]:
    headlines, periods = {"Reports": f"{result.reports:,}"}, result.reported
    if result.waiting:
        headlines["Waiting for their batch"] = f"{result.waiting:,}"
    if len(result.answer.periods) > 1:
        headlines["Periods with estimates"] = f"{len(periods):,} of {len(result.answer.periods):,}"
    if margins := [margin(each) for period in periods for each in result.shown(period)]:
        headlines[f"Widest {intervals(result.answer.confidence)}"] = plus_minus(max(margins))
    if margins := [
        margin(each) for period in periods for each in period.estimates.within if each.given and each.shares
    ]:
        headlines["Widest within groups"] = plus_minus(max(margins))
    if periods:
        budget = sum(level["epsilon"] * level["share"] for level in result.level_rows())
        headlines["Mean budget chosen"] = f"ε = {budget:.3g}"
    return headlines
