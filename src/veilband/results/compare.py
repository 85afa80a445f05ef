"""One outcome compared between groups or periods: each one's figure, with differences and ratios."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import isfinite, nan

from veilband.errors import DataError
from veilband.results import charts, findings
from veilband.results.cards import Card
from veilband.results.findings import Finding
from veilband.results.measures import Measure, between_periods, split_named
from veilband.results.rows import ResultRows, Row
from veilband.results.tables import Column, count_column, estimate_columns, plain_table
from veilband.results.views import View
from veilband.results.wording import interval, intervals, number, p_value
from veilband.stats.estimates import Period
from veilband.stats.figures import Figure
from veilband.study.attribute import match_key
from veilband.text import listed, quoted, suggestion


@dataclass(frozen=True)
class _Side:
    name: str
    known_as: set[str]
    figure: Figure
    keys: Row
    """Its reports, and its period's dates."""


class Comparison:
    """Between the periods of a result, or between groups in its only period.

    The others are held against the `reference`, which by default is the first.
    """

    def __init__(
        self, result: ResultRows, measure: Measure, between: str, reference: str | None = None
    ) -> None:
        self.result, self._measure, self._reference = result, measure, reference
        self._attribute = result.study.attribute(measure.attribute).name
        self._words = measure.words(result.study)
        self._between = split_named(result.study, between)
        self._over_time = between_periods(result.study, between)

    @cached_property
    def parts(self) -> dict[str, list[Row]]:
        """The rows of the groups, their differences and their ratios."""
        reference, *others = self._sides
        kind = self._measure.kind
        return {
            "groups": [self._row(kind, side, side.figure) for side in self._sides],
            "differences": [
                self._row(f"{kind} difference", side, side.figure - reference.figure, reference)
                for side in others
            ],
            "ratios": [
                self._row("ratio", side, side.figure / reference.figure, reference) for side in others
            ],
        }

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.parts.values() for row in rows]

    @cached_property
    def view(self) -> View:
        result, words, reference = self.result, self._words, self._sides[0].name
        tested = Column("p", lambda row: "" if row["p_value"] is None else p_value(row["p_value"]))
        outcome, reports = words[0].upper() + words[1:], count_column("reports")
        panels = {
            "groups": (outcome, "Among those with a value", None, reports),
            "differences": (f"Difference from {reference}", "The dotted line is no difference", 0, tested),
            "ratios": (f"Ratio to {reference}", "The dotted line is a ratio of 1", 1, tested),
        }
        cards = []
        for part, (title, note, null, last) in panels.items():
            rows = self.parts[part]
            columns = [
                Column(self._between, lambda row: row["category"]),
                *estimate_columns(result.answer.confidence),
                last,
            ]
            table = plain_table(columns, rows, open=True)
            cards.append(Card(title, note, partial(charts.forest, rows, null), [table]))
        summary, notes = f"{result.study.title}: {result.summary}", result.notes(of_shares=False)
        # An interval stops at what is possible, unless the estimate itself lies beyond.
        if any(row["estimate"] in (row["low"], row["high"]) for row in self.parts["groups"]):
            notes.append("Figures are never clipped, so noise can take one to an impossible value.")
        return View(summary, cards, self._findings(), notes, conclusion=self._conclusion())

    def to_document(self) -> dict[str, object]:
        """Everything, as JSON values. An end that is unbounded is null."""
        return {
            "study": self.result.study.name,
            "attribute": self._attribute,
            "outcome": self._words,
            "between": self._between,
            "reports": self.result.reports,
            "waiting": self.result.waiting,
            **self.parts,
            "conclusion": self.view.conclusion,
            "confidence": self.result.answer.confidence,
            "assume_independent": self.result.answer.assume_independent,
            "findings": [finding._asdict() for finding in self.view.findings],
            "notes": self.view.notes,
        }

    @cached_property
    def _candidates(self) -> list[tuple[str, dict[str, str], Period]]:
        """Each group or period: its name, and where to take its figure."""
        result = self.result
        if self._over_time:
            return [(result.period_name(period), {}, period) for period in result.reported]
        categories = result.categories_of(self._between)
        return [(name, {self._between: name}, period) for period in result.reported for name in categories]

    @cached_property
    def _sides(self) -> list[_Side]:
        """Those that have reports, the reference first."""
        result, sides, failure = self.result, [], None
        public = self._between in [group.name for group in result.study.groups]
        for name, among, period in self._candidates:
            if not (reports := result.reports_among(among if public else {}, period)):
                continue
            keys = {key: value for key, value in result.period_keys(period).items() if key != "waiting"}
            # Nobody knows how many reports come from a category that was randomised.
            keys["reports"] = reports if public or not among else None
            known_as = {match_key(name), *[period.label] * self._over_time}
            try:
                sides.append(_Side(name, known_as, self._measure.of(result, among, period), keys))
            except DataError as error:
                failure = error
        if len(sides) < 2 and failure:
            raise failure
        if len(sides) < 2:
            have = f"Only {quoted(sides[0].name)} has" if sides else "None has"
            waiting = f" Reports that are waiting for their batch: {result.waiting:,}." * bool(result.waiting)
            raise DataError(f"There is nothing to compare by {self._between} yet. {have} estimates.{waiting}")
        if self._reference is not None:
            named = [side for side in sides if match_key(self._reference) in side.known_as]
            if not named:
                advice = suggestion(self._reference, [side.name for side in sides])
                raise DataError(
                    f"The reference {quoted(self._reference)} is not among those with reports. {advice}"
                )
            sides.sort(key=lambda side: side is not named[0])
        return sides

    def _row(self, kind: str, side: _Side, figure: Figure, reference: _Side | None = None) -> Row:
        numbers = {
            key: getattr(figure, key) for key in ("estimate", "low", "high", "standard_error", "p_value")
        }
        if not isfinite(figure.high):  # a ratio whose reference may be 0: its size is noise
            numbers["estimate"] = nan
        row = {"figure": kind, "attribute": self._attribute, "outcome": self._words, "between": self._between}
        return (
            row
            | {"category": side.name, "reference": reference and reference.name}
            | {key: float(value) if isfinite(value) else None for key, value in numbers.items()}
            | side.keys
            | ({"reports": None} if reference else {"p_value": None})
        )

    def _conclusion(self) -> str:
        """One sentence: on the last period, or on the group that differs most clearly."""
        (reference, *groups), differences = self.parts["groups"], self.parts["differences"]
        p_values = [1.0 if row["p_value"] is None else row["p_value"] for row in differences]
        at, tests = p_values.index(min(p_values)), len(p_values)
        if self._over_time:
            at, tests = len(p_values) - 1, 1
        group, difference, confidence = groups[at], differences[at], self.result.answer.confidence
        low, high = difference["low"], difference["high"]
        apart = (low is not None and low > 0) or (high is not None and high < 0)
        clear = apart and p_values[at] * tests < 1 - confidence
        verdict = "is unlikely to be chance alone" if clear else "could be chance alone"
        if tests > 1:
            verdict += f", allowing for its being the clearest of {tests:,} differences"
        if any(finding.kind == "implausible" for finding in self._findings()):
            verdict = "cannot be relied on, since some reports are implausible"
        tested = f"p = {p_value(p_values[at])}".replace("= <", "<")
        return (
            f"The {self._words} is {number(group)} in {group['category']} and {number(reference)} in "
            f"{reference['category']}: a difference of {number(difference)} ({intervals(confidence)} "
            f"{interval(difference)}, {tested}), which {verdict}."
        )

    def _findings(self) -> list[Finding]:
        found = [finding for finding in self.result.findings() if finding.kind in ("implausible", "linked")]
        heard = {side.name for side in self._sides}
        if absent := [name for name, *_ in self._candidates if name not in heard]:
            found.append(
                Finding("empty", (), f"No report in the estimates tells this of {listed(absent)} yet.")
            )
        if thin := [row["category"] for row in self.parts["groups"] if findings.is_thin_figure(row)]:
            text = f"The data is thin for {listed(thin)}: only a large difference could show."
            found.append(Finding("thin", (self._attribute,), text))
        return found
