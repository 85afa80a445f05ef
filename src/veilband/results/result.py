"""A result, and its outlets: text, JSON, CSV, data frames, charts and a report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from veilband.errors import VeilbandError, explaining, needs_extra
from veilband.results.notebook import as_html
from veilband.results.rows import ResultRows, Row
from veilband.results.terminal import as_text
from veilband.results.views import overview
from veilband.stats.answers import answer_of, period_of
from veilband.stats.estimator import Asked
from veilband.stats.tally import Tally
from veilband.text import as_csv, counted, quoted, suggestion

if TYPE_CHECKING:
    import pandas
    import plotly.graph_objects
    import polars

Part = Literal["estimates", "means", "crosstabs", "within", "levels", "independence"]


class Result(ResultRows):
    """Each category's share of the population, with its interval."""

    @classmethod
    def of(cls, tally: Tally, confidence: float = 0.95, assume_independent: bool = False) -> Result:
        """The result of a tally that is at hand."""
        asked = Asked(confidence=confidence, assume_independent=assume_independent)
        return cls(answer_of(tally.plan, asked, [period_of(tally, asked)]))

    def to_document(self) -> dict[str, object]:
        """Everything, as JSON values."""
        return {
            "study": self.study.name,
            "reports": self.reports,
            "waiting": self.waiting,
            "among": self.answer.among,
            **{part: rows(self) for part, rows in _PARTS.items()},
            "confidence": self.answer.confidence,
            "assume_independent": self.answer.assume_independent,
            "findings": [finding._asdict() for finding in self.findings()],
            "notes": self.notes(),
        } | ({"caption": self.caption} if self.caption else {})

    def to_csv(self) -> str:
        """The rows of the terminal's tables, period by period. No cell can run as a spreadsheet formula."""
        order = {period.label: at for at, period in enumerate(self.answer.periods)}
        rows = [row for card in overview(self).cards for table in card.tables[:1] for row in table.rows]
        columns = ["attribute", "category", "estimate", "low", "high", "unbiased"]
        columns += ["truth"] * bool(len(self.truth)) + list(self.period_keys(self.answer.periods[0]))
        return as_csv(sorted(rows, key=lambda row: order.get(row.get("period", ""), 0)), columns)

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
        with explaining(path, "Give a file that can be written."):
            Path(path).write_text(self.to_html(), encoding="utf-8")

    def _flat_rows(self, part: str) -> list[Row]:
        if part not in _PARTS:
            raise VeilbandError(f"A result has no part {quoted(part)}. {suggestion(part, list(_PARTS))}")
        return [
            {key: value for key, value in row.items() if not isinstance(value, list | dict)}
            for row in _PARTS[part](self)
        ]

    def _repr_html_(self) -> str:
        return as_html(overview(self))

    def __str__(self) -> str:
        return as_text(overview(self))

    def __repr__(self) -> str:
        return f"<result of {counted(self.reports, 'report')} for the study {self.study.name!r}>"


_PARTS = {
    "estimates": Result.rows,
    "means": Result.mean_rows,
    "crosstabs": Result.crosstab_rows,
    "within": Result.within_rows,
    "levels": Result.level_rows,
    "independence": Result.independence_rows,
}
