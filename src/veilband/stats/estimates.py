"""What an estimate says, as plain values that travel in a query's answer."""

import msgspec

THIN_MARGIN = 0.1
"""Past this half-width of its intervals, an estimate says too little to act on."""


class Share(msgspec.Struct, frozen=True):
    categories: tuple[str, ...]
    """One label for each attribute of the distribution."""
    estimate: float
    low: float
    high: float
    unbiased: float | None


class Distribution(msgspec.Struct, frozen=True, kw_only=True):
    """How a population, or a group in it, is spread over one attribute or a cross-tab."""

    attributes: tuple[str, ...]
    shares: tuple[Share, ...]
    """In the study's order, the last attribute varying fastest. The estimates sum to 1."""
    answers: int
    """How many reports said something about these attributes."""
    independence_p: float | None = None
    """The p-value of "the choice of level does not depend on these values", if there is a test."""
    given: tuple[tuple[str, str], ...] = ()
    """The group, as pairs of attribute and category. Empty for the whole population."""
    with_value: bool = False
    """Whether the shares are among those with a value, leaving "missing" out."""


class Estimates(msgspec.Struct, frozen=True, kw_only=True):
    """Everything estimated from one tally."""

    reports: int
    reports_by_level: tuple[int, ...]
    attributes: tuple[Distribution, ...]
    crosstabs: tuple[Distribution, ...] = ()
    within: tuple[Distribution, ...] = ()
    """Shares within groups: among those with a value, and for each cross-tab among each of its groups."""


class Period(msgspec.Struct, frozen=True, kw_only=True):
    """The estimates for some rounds, pooled."""

    label: str
    """The word "all", or the period's first day as 2027-03-01."""
    first_day: str | None = None
    last_day: str | None = None
    estimates: Estimates


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """What a query, or a local estimate, finds."""

    study: dict[str, object]
    """The study's document."""
    confidence: float
    assume_independent: bool
    periods: tuple[Period, ...]
