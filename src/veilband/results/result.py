"""A result: an answer, as rows, data frames, charts and a report."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from veilband.errors import VeilbandError, needs_extra
from veilband.results import findings
from veilband.results.findings import Finding
from veilband.results.wording import JOIN, among, counted, dates, intervals, title
from veilband.stats.estimates import Answer, Distribution, Estimates, Period
from veilband.study import Study
from veilband.text import as_csv, quoted, suggestion

if TYPE_CHECKING:
    import pandas
    import plotly.graph_objects
    import polars

Row = dict[str, Any]
Part = Literal["estimates", "crosstabs", "within", "levels", "independence"]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each category's share of the population, with its interval."""

    answer: Answer
    _: KW_ONLY
    truth: Sequence[Sequence[float]] = ()
    """Where known, the true shares of each attribute of the study and then of each cross-tab."""
    caption: str = ""
    """A line on where the data came from, such as "Simulated cohort"."""
    queried: bool = False
    """Whether this came from a collector, so that rows carry their period and its report count."""
    crosstabs_named: bool = False
    """Whether cross-tabs were asked for by name, so that the terminal and CSV show them."""

    @classmethod
    def of(cls, study: Study, estimates: Estimates, confidence: float, assume_independent: bool) -> Result:
        """The result of estimates that were made here, from one tally."""
        return cls(
            Answer(
                study=study.to_document(),
                confidence=float(confidence),
                assume_independent=bool(assume_independent),
                periods=(Period(label="all", estimates=estimates),),
            )
        )

    @cached_property
    def study(self) -> Study:
        return Study.from_document(self.answer.study)

    @property
    def reports(self) -> int:
        return sum(period.estimates.reports for period in self.answer.periods)

    @property
    def reported(self) -> list[Period]:
        """The periods that have reports."""
        return [period for period in self.answer.periods if period.estimates.reports]

    @cached_property
    def link_threshold(self) -> float:
        """The p-value below which this result names a link."""
        return findings.link_threshold(list(map(self.shown, self.reported)))

    @cached_property
    def summary(self) -> str:
        """One line on what the result rests on."""
        periods = self.answer.periods
        parts = (
            self.caption,
            counted(self.reports, "report"),
            dates(periods[0], periods[-1]) if periods else "",
            f"{intervals(self.answer.confidence)}s",
            "assuming independence" * self.answer.assume_independent,
        )
        return " · ".join(filter(None, parts))

    def with_truth(self, truth: Sequence[Sequence[float]], caption: str = "") -> Result:
        """The same result, with the true shares beside the estimates."""
        return replace(self, truth=truth, caption=caption)

    def rows(self) -> list[Row]:
        """For each category of each attribute: attribute, category, estimate, low, high, unbiased."""
        return [
            row
            for period in self.answer.periods
            for attribute in period.estimates.attributes
            for row in self.rows_of(period, attribute)
        ]

    def crosstab_rows(self) -> list[Row]:
        """A row for each cell of each cross-tab, with its parts under `attributes` and `categories`."""
        return [
            row | {"attributes": list(crosstab.attributes), "categories": list(share.categories)}
            for period in self.answer.periods
            for crosstab in period.estimates.crosstabs
            for row, share in zip(self.rows_of(period, crosstab), crosstab.shares, strict=True)
        ]

    def within_rows(self) -> list[Row]:
        """Shares within groups. `among` names the group, and `given` and `with_value` define it."""
        return [
            {"among": among(group)} | row | {"given": dict(group.given), "with_value": group.with_value}
            for period in self.answer.periods
            for group in period.estimates.within
            for row in self.rows_of(period, group)
        ]

    def level_rows(self) -> list[Row]:
        """How many reports were made at each privacy level in all periods, the most private first."""
        by_period = [period.estimates.reports_by_level for period in self.answer.periods]
        counts = [sum(each[level] for each in by_period) for level in range(len(self.study.levels))]
        return [
            {
                "weight": float(weight),
                "epsilon": float(self.study.budget(level)),
                "reports": count,
                "share": count / max(sum(counts), 1),
            }
            for level, (weight, count) in enumerate(zip(self.study.levels, counts, strict=True))
        ]

    def independence_rows(self) -> list[Row]:
        """For each attribute, the test of "the choice of level does not depend on its values"."""
        return [
            {
                "attribute": title(attribute),
                "p_value": attribute.independence_p,
                "linked": findings.is_linked(attribute, self.link_threshold),
            }
            | self._period_keys(period)
            for period in self.answer.periods
            for attribute in self.shown(period)
        ]

    def findings(self) -> list[Finding]:
        """In words, where the data is too thin to read and where the choice of level seems linked to it."""
        return findings.find(list(map(self.shown, self.reported)), self.answer.assume_independent)

    def rows_of(self, period: Period, distribution: Distribution) -> Iterator[Row]:
        """The rows of one distribution of the answer."""
        name, period_keys = title(distribution), self._period_keys(period)
        whole = not distribution.given and not distribution.with_value
        truth = self._truth_by_attributes.get(distribution.attributes) if whole else None
        for position, share in enumerate(distribution.shares):
            row = {
                "attribute": name,
                "category": JOIN.join(share.categories),
                "estimate": share.estimate,
                "low": share.low,
                "high": share.high,
                "unbiased": share.unbiased,
            }
            if truth is not None:
                row["truth"] = float(truth[position])
            yield row | period_keys

    def shown(self, period: Period) -> tuple[Distribution, ...]:
        """What plain tables show of a period: the attributes, then any cross-tabs that were named."""
        return period.estimates.attributes + (period.estimates.crosstabs if self.crosstabs_named else ())

    def shown_rows(self) -> list[Row]:
        periods = self.answer.periods
        return [
            row for period in periods for each in self.shown(period) for row in self.rows_of(period, each)
        ]

    def to_document(self) -> dict[str, object]:
        """Everything, as JSON values."""
        return {
            "study": self.study.name,
            "reports": self.reports,
            **{part: rows(self) for part, rows in _PARTS.items()},
            "confidence": self.answer.confidence,
            "assume_independent": self.answer.assume_independent,
            "findings": [finding._asdict() for finding in self.findings()],
        } | ({"caption": self.caption} if self.caption else {})

    def to_csv(self) -> str:
        """The rows, then any cross-tabs that were named. No cell can run as a spreadsheet formula."""
        return as_csv(self.shown_rows(), self._columns)

    def to_pandas(self, part: Part = "estimates") -> pandas.DataFrame:
        """The rows as a pandas table, or those of another part of the result."""
        with needs_extra("tables"):
            import pandas

        return pandas.DataFrame(self._flat_rows(part))

    def to_polars(self, part: Part = "estimates") -> polars.DataFrame:
        """The rows as a Polars table, or those of another part of the result."""
        with needs_extra("tables"):
            import polars

        return polars.DataFrame(self._flat_rows(part), infer_schema_length=None)

    def plot(self, *attributes: str) -> plotly.graph_objects.Figure:
        """A Plotly figure of every attribute, of one, or of the cross-tab of several.

        Attributes are drawn as bars, or as trends if the result has several periods.
        """
        with needs_extra("charts"):
            from veilband.results.plot import plot

        return plot(self, attributes)

    def to_html(self) -> str:
        """A report with charts, tables and a method paragraph, in one page that needs no other file."""
        with needs_extra("charts"):
            from veilband.results.pages import report

        return report(self)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report to a file."""
        try:
            Path(path).write_text(self.to_html(), encoding="utf-8")
        except OSError as error:
            raise VeilbandError(f"{path}: {error.strerror}. Give a file that can be written.") from None

    def _flat_rows(self, part: str) -> list[Row]:
        if part not in _PARTS:
            raise VeilbandError(f"A result has no part {quoted(part)}. {suggestion(part, list(_PARTS))}")
        return [
            {key: value for key, value in row.items() if not isinstance(value, list | dict)}
            for row in _PARTS[part](self)
        ]

    @property
    def _columns(self) -> list[str]:
        truth = ["truth"] if len(self.truth) else []
        period = ["period", "reports"] if self.queried else []
        return ["attribute", "category", "estimate", "low", "high", "unbiased", *truth, *period]

    def _period_keys(self, period: Period) -> Row:
        return {"period": period.label, "reports": period.estimates.reports} if self.queried else {}

    @cached_property
    def _truth_by_attributes(self) -> dict[tuple[str, ...], Sequence[float]]:
        return {
            tuple(self.study.attributes[position].name for position in target): shares
            for target, shares in zip(self.study.targets, self.truth, strict=False)
        }

    def _repr_html_(self) -> str:
        from veilband.results.notebook import as_html

        return as_html(self)

    def __str__(self) -> str:
        from veilband.results.terminal import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return f"<result of {counted(self.reports, 'report')} for the study {self.study.name!r}>"


_PARTS = {
    "estimates": Result.rows,
    "crosstabs": Result.crosstab_rows,
    "within": Result.within_rows,
    "levels": Result.level_rows,
    "independence": Result.independence_rows,
}
