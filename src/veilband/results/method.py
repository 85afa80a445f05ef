"""A paragraph on how a result was really made, to be copied into a paper."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from veilband.mechanisms import MECHANISMS
from veilband.results.findings import LINK_FALSE_ALARMS
from veilband.results.rows import ResultRows
from veilband.results.wording import intervals, labels
from veilband.stats.estimates import Adjustment
from veilband.text import counted

_ADJUSTMENTS: dict[Adjustment, str] = {
    "by-precision": "weighted by the privacy levels' precision",
    "link-corrected": "corrected for as much of the levels' disagreement as stood out from the noise",
    "smoothed": "smoothed across ordered bands",
    "shrunk": "shrunk toward even shares as far as the noise warranted (single attributes only)",
}


def method(result: ResultRows) -> str:
    """It is empty for a result without estimates."""
    steps = (_data, _privacy, _estimates, _intervals, _checks)
    return (
        " ".join(filter(None, (each for step in steps for each in step(result)))) if result.reported else ""
    )


def _data(result: ResultRows) -> Iterator[str]:
    calendar, rounds = result.study.rounds, result.rounds
    yield result.origin
    among = f" among participants with {result.group}" if result.group else ""
    yield (
        f"Estimates were made with Veilband {version('veilband')} from "
        f"{counted(result.reports - result.waiting, 'report')}{among}, under local differential privacy."
    )
    if calendar and calendar.waves and rounds:
        yield (
            f"The reports describe {_series([calendar.label(number) for number in rounds])} from each "
            f"participant's joining, in an enrolment period from {calendar.start} to {calendar.end}."
        )
    elif calendar and rounds:
        first, last = result.days(rounds)
        yield f"The reports describe {counted(len(rounds), calendar.every)} between {first} and {last}."
    if result.waiting:
        yield f"This leaves out {counted(result.waiting, 'stored report')} whose batch was not yet full."
    if any(len(period.rounds) > 1 for period in result.reported):
        yield "Pooled rounds were weighted by their numbers of reports."


def _privacy(result: ResultRows) -> Iterator[str]:
    study, used = result.study, [row for row in result.level_rows() if row["reports"]]
    if len(used) == 1:
        yield f"Values were randomised before being reported, all with ε = {used[0]['epsilon']:.3g}."
    else:
        budgets = _series([f"ε = {row['epsilon']:.3g} ({row['reports']:,})" for row in used])
        yield (
            "Values were randomised before being reported, each at its participant's own privacy level. The "
            f"budgets used, with their numbers of reports, were {budgets}."
        )
    yield MECHANISMS[study.mechanism].method
    if study.groups:
        names = _series([group.title for group in study.groups])
        yield f"Public groups ({names}) were known to the study, and were not randomised."
    if study.per_device > 1:
        yield f"A participant could report in up to {study.per_device} rounds, and spent the budget in each."


def _estimates(result: ResultRows) -> Iterator[str]:
    study, parts = result.study, [period.estimates for period in result.reported]
    if any(each.shares for part in parts for each in (*part.attributes, *part.crosstabs)):
        made = {each for part in parts for each in part.adjustments}
        steps = [words for adjustment, words in _ADJUSTMENTS.items() if adjustment in made]
        yield f"Shares were {_series([*steps, 'constrained to be non-negative and to sum to one'])}."
        if "shrunk" not in made:
            yield "No share was shrunk."
        elif study.groups:
            yield "Shares within public groups were not shrunk."
    for name in dict.fromkeys(mean.attribute for part in parts for mean in part.means):
        ends = " to ".join(f"{end:,.12g}" for end in study.attribute(name).mean_range or ())
        yield (
            f"The mean of {labels(study, [name])} is of values clipped to the range {ends} "
            "and rounded at random to a grid, among those with a value, and was not shrunk."
        )


def _intervals(result: ResultRows) -> Iterator[str]:
    name = intervals(result.answer.confidence)
    if sum(bool(row["reports"]) for row in result.level_rows()) > 1:
        if result.answer.assume_independent:
            yield "All figures assume that the choice of level does not depend on the values."
        else:
            yield f"The {name}s hold even if the choice of level depends on the values."
    if any("bias-bounded" in period.estimates.adjustments for period in result.reported):
        yield "They give a very noisy level less weight, and allow for the largest bias that could follow."
    if result.study.per_device > 1 and any(len(period.rounds) > 1 for period in result.reported):
        yield "Over pooled rounds they are widened for participants who reported more than once."
    yield (
        f"Each {name} stands alone, with no correction for multiple comparisons. It covers privacy noise "
        "and sampling error, and treats the participants as a random sample of the population."
    )


def _checks(result: ResultRows) -> Iterator[str]:
    if budgets := result.implausible_budgets:
        yield (
            f"Reports at ε = {_series(budgets)} were implausible for honest devices. The intervals allow "
            "their senders any values, and the estimates leave them out where other levels had reports."
        )
    if tests := [row for row in result.independence_rows() if row["p_value"] is not None]:
        linked = ", ".join(dict.fromkeys(row["attribute"] for row in tests if row["linked"]))
        yield (
            "Independence of the chosen level and the values was tested at the "
            f"{LINK_FALSE_ALARMS:.0%} level, with Bonferroni correction for {counted(len(tests), 'test')}, "
            f"and was rejected for {linked or 'no attribute'}."
        )


def _series(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
