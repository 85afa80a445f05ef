"""A view: all that one screen, printout or download shows. Outlets render views, and decide nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from veilband.results.cards import Card, attribute_cards, crosstab_cards
from veilband.results.findings import Finding
from veilband.results.rows import ResultRows
from veilband.results.tables import coverage


@dataclass(frozen=True)
class View:
    cards: Sequence[Card] = ()
    findings: Sequence[Finding] = ()
    headlines: Mapping[str, str] = field(default_factory=dict)
    """A few numbers, by what they are."""
    wide: bool = True
    csv: Callable[[], str] = str
    summary: str = ""
    notes: Sequence[str] = ()


def overview(result: ResultRows) -> View:
    """The attributes, then any cross-tabs that were named."""
    cards = attribute_cards(result) + (crosstab_cards(result) if result.crosstabs_named else [])
    summary, held = f"{result.study.name}: {result.summary}", coverage(result.shown_rows())
    return View(cards, result.findings(), summary=summary, notes=[held] if held else [])
