"""The dashboard's views of the reports. Each asks the collector afresh, through the analyst's queries."""

from collections.abc import Sequence
from dataclasses import replace

from veilband.analyst import comparing
from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard.form import Form
from veilband.results import cards
from veilband.results.compare import PERIOD, Measure, splits
from veilband.results.findings import Finding, margin
from veilband.results.result import Result
from veilband.results.views import View
from veilband.results.wording import intervals, plus_minus
from veilband.study import Study
from veilband.study.attribute import Attribute

_MOST_DEFAULT_PERIODS = 31


def groupings(study: Study) -> list[str]:
    """The periods that a study's rounds can be pooled into, first the one that suits its length."""
    if study.rounds is None or study.rounds.waves:
        return ["round"]
    longer = {"day": ["week", "month"], "week": ["month"], "month": []}[study.rounds.every]
    options = ["round", *longer]
    if longer and study.round_count > _MOST_DEFAULT_PERIODS:
        options.insert(0, options.pop(1))
    return options


def comparable(study: Study) -> dict[str, str]:
    """What an outcome can be compared between, by the value of its control."""
    options = {str(at): each.name for at, each in enumerate(splits(study))}
    return options | ({PERIOD: PERIOD} if study.round_count > 1 else {})


def measures(attribute: Attribute) -> dict[str, tuple[str, Measure]]:
    """What can be compared of an attribute, in words, by the value of its control."""
    name, edges = attribute.name, list(enumerate(attribute.edges))
    options = {"mean": ("Mean", Measure(name))} if attribute.mean_range else {}
    options |= {f"from{at}": (f"{edge:,.12g} or more", Measure(name, at_least=edge)) for at, edge in edges}
    options |= {f"below{at}": (f"Below {edge:,.12g}", Measure(name, below=edge)) for at, edge in edges}
    if attribute.has_categories:
        options["categories"] = ("Chosen categories", Measure(name, categories=()))
    return options


def shares(analyst: Analyst, form: Form) -> View:
    result = _one_period(analyst, form, form.attributes)
    return _of(result, cards.attribute_cards(result))


def compare(analyst: Analyst, form: Form) -> View:
    study = analyst.study
    if not (options := comparable(study)):
        return _empty("This study has no groups, cross-tabs or rounds, so there is nothing to compare.")
    position = int(form.choice("outcome", [str(at) for at in range(len(study.attributes))]))
    attribute = study.attributes[position]
    _, measure = measures(attribute)[form.choice(f"measure{position}", measures(attribute))]
    if measure.categories is not None:
        if not (ticked := form.ticked(f"category{position}", attribute.categories)):
            return _empty("Tick the categories whose share you want to compare.")
        measure = replace(measure, categories=ticked)
    between = options[form.choice("between", options)]
    comparison = comparing.compare(
        analyst,
        measure,
        between,
        among={name: category for name, category in form.among.items() if name != between},
        start=form.text("start"),
        end=form.text("end"),
        by=form.choice("by", groupings(study)),
        wave=form.text("wave"),
    )
    return replace(comparison.view, summary=comparison.result.summary)


def trends(analyst: Analyst, form: Form) -> View:
    if analyst.study.rounds is None:
        return _empty(
            "This study has no rounds, so there are no trends. A study file sets them under [rounds]."
        )
    result = _ask(analyst, form, form.attributes, by=form.choice("by", groupings(analyst.study)))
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
    counts = _ask(analyst, form, (), by=form.choice("by", groupings(analyst.study)))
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
    return analyst.query(
        attributes,
        crosstabs,
        form.text("start"),
        form.text("end"),
        by,
        among=form.among,
    )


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
