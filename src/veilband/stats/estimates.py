"""What an estimate says, as plain values that travel in a query's answer."""

from typing import Literal

import msgspec

from veilband.privacy.plan import Question

THIN_MARGIN = 0.1
"""Past this half-width of its intervals, an estimate says too little to act on."""

POOLED = -1
"""In place of a stratum's number, where a tally does not keep the strata apart."""

Adjustment = Literal["by-precision", "link-corrected", "shrunk", "smoothed", "bias-bounded"]
"""What the estimator did beyond the unbiased estimate: docs/estimator.md has each step."""


class Share(msgspec.Struct, frozen=True):
    categories: tuple[str, ...]
    """One label for each attribute of the distribution."""
    estimate: float
    low: float
    high: float
    unbiased: float | None


class Distribution(msgspec.Struct, frozen=True, kw_only=True):
    """How a population, or a part of it, is spread over one attribute or a cross-tab."""

    attributes: tuple[str, ...]
    shares: tuple[Share, ...]
    """In the study's order, the last attribute varying fastest. They sum to 1. Empty without answers."""
    answers: int
    """How many reports said something about these attributes."""
    independence_p: float | None = None
    """The p-value of "the choice of level does not depend on these values", if there is a test."""
    given: tuple[tuple[str, str], ...] = ()
    """The part, as pairs of attribute and category. Empty for the whole population."""
    with_value: bool = False
    """Whether the shares are among those with a value, leaving "missing" out."""


class Mean(msgspec.Struct, frozen=True, kw_only=True):
    """An attribute's mean among those with a value, with values clipped to its range. It is never shrunk."""

    attribute: str
    estimate: float
    low: float
    high: float
    standard_error: float
    answers: int


class Estimates(msgspec.Struct, frozen=True, kw_only=True):
    """Everything estimated from one tally."""

    reports: int
    reports_by_level: tuple[int, ...]
    attributes: tuple[Distribution, ...]
    crosstabs: tuple[Distribution, ...] = ()
    within: tuple[Distribution, ...] = ()
    """Shares among those with a value, and for each cross-tab among each of its rows and columns."""
    means: tuple[Mean, ...] = ()
    """Those that the reports can tell."""
    implausible_levels: tuple[int, ...] = ()
    """Levels that honest devices cannot have produced. Intervals allow their people any values."""
    adjustments: tuple[Adjustment, ...] = ()


class Counted(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One question's counts in one stratum."""

    stratum: int
    question: int
    answers: int
    support: tuple[int, ...]
    """Of each cell. Empty if the question says nothing of what was asked."""


class Period(msgspec.Struct, frozen=True, kw_only=True):
    """The estimates for some rounds, pooled."""

    label: str
    """The word "all", a wave such as "week 12", or the period's first day as 2027-03-01."""
    first_day: str | None = None
    last_day: str | None = None
    estimates: Estimates
    rounds: tuple[int, ...] = ()
    """Those whose reports are in the estimates."""
    waiting: int = 0
    """Reports that are stored, and not yet in the estimates."""
    tally: tuple[Counted, ...] | None = None
    """What figures are worked out from, if it was asked for."""


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """What a query, or a local estimate, finds."""

    study: dict[str, object]
    """The study's document."""
    confidence: float
    assume_independent: bool
    periods: tuple[Period, ...]
    among: dict[str, list[str]] = {}
    """The public groups that the answer is limited to, each with its categories."""
    questions: tuple[Question, ...] = ()
    """The plan's, where a period has its tally."""
