"""A view: all that one screen, printout or download shows. Outlets render views, and decide nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from veilband.results.cards import Card, attribute_cards, crosstab_cards
from veilband.results.findings import Finding
from veilband.results.rows import ResultRows, Row
from veilband.text import as_csv


@dataclass(frozen=True)
class View:
    summary: str = ""
    cards: Sequence[Card] = ()
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()
    headlines: Mapping[str, str] = field(default_factory=dict)
    """A few numbers, by what they are."""
    conclusion: str = ""

    @property
    def remarks(self) -> list[str]:
        """All that is said in sentences."""
        return [
            text for text in (self.conclusion, *(each.text for each in self.findings), *self.notes) if text
        ]

    def to_csv(self) -> str:
        """Every row of every table, with the table's name first. Without tables it is empty."""
        rows: list[Row] = [
            {"table": f"{card.title}: {table.title}"} | row
            for card in self.cards
            for table in card.tables
            for row in table.rows
        ]
        columns = {key: None for row in rows for key, value in row.items() if value is not None}
        return as_csv(rows, list(columns)) if rows else ""


def overview(result: ResultRows) -> View:
    """The attributes, then any cross-tabs that were named."""
    cards = attribute_cards(result) + (crosstab_cards(result) if result.crosstabs_named else [])
    return View(f"{result.study.title}: {result.summary}", cards, result.findings(), result.notes())
