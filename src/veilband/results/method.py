"""A paragraph on how a result was made, to be copied into a paper."""

from importlib.metadata import version

from veilband.results.findings import LINK_FALSE_ALARMS
from veilband.results.rows import ResultRows
from veilband.results.wording import counted, intervals
from veilband.study import Study

_MECHANISMS = {
    "subset": (
        "Each report described one attribute or group of attributes, drawn independently of the data, and "
        "was randomised by subset selection (Ye and Barg, 2018)."
    ),
    "projection": (
        "Each report described one attribute, drawn independently of the data, as one coordinate of a random "
        "projection of its unary encoding under randomised response (Bassily and Smith, 2015)."
    ),
}
_POINTS = (
    "Point estimates combine the privacy levels by their precision{correction}. They are smoothed across "
    "ordered bands, shrunk toward even shares as far as the noise warrants, and constrained to be "
    "non-negative and to sum to one."
)
_CORRECTION = ", corrected for as much of the levels' disagreement as stands out from the noise"
_ROBUST = "rest on the unbiased estimate, so they hold even if the choice of level depends on the values"
_INDEPENDENT = "and the estimates assume that the choice of level does not depend on the values"


def method(result: ResultRows) -> str:
    study, answer = result.study, result.answer
    correction, basis = ("", _INDEPENDENT) if answer.assume_independent else (_CORRECTION, _ROBUST)
    sentences = (
        f"Shares were estimated with Veilband {version('veilband')} from {counted(result.reports, 'report')} "
        "under personalised local differential privacy.",
        _budgets(study),
        _MECHANISMS[study.mechanism],
        f"A participant could report in up to {study.per_device} rounds, which multiplies the budget spent "
        "by as much; intervals over pooled rounds are widened for such repeats."
        if study.per_device > 1
        else "",
        _POINTS.format(correction=correction),
        f"The {intervals(answer.confidence)}s {basis}.",
        "Intervals are per category, with no correction for multiple comparisons. They cover privacy noise "
        "and sampling error, and treat the participants as a random sample of the population.",
        _independence(result),
    )
    return " ".join(filter(None, sentences))


def _budgets(study: Study) -> str:
    if len(study.levels) == 1:
        return f"Values were randomised before being reported, with a budget of ε = {study.epsilon:g}."
    return (
        f"Each participant chose one of {len(study.levels)} privacy levels, with budgets per report from "
        f"ε = {float(study.budget(0)):.3g} to {study.epsilon:g}, and their values were randomised before "
        "being reported."
    )


def _independence(result: ResultRows) -> str:
    tests = [row for row in result.independence_rows() if row["p_value"] is not None]
    if not tests:
        return ""
    linked = ", ".join(dict.fromkeys(row["attribute"] for row in tests if row["linked"]))
    return (
        "Independence of the chosen level and the values was tested at the "
        f"{LINK_FALSE_ALARMS:.0%} level, with Bonferroni correction for {counted(len(tests), 'test')}, and "
        f"was rejected for {linked or 'no attribute'}."
    )
