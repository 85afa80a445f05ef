"""How much each answer and each level weighs. No weight depends on what an answer says."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilband.stats.variance import Coverage, Floats

_CAPS = np.linspace(0, 1, 16)[:, None]


@dataclass(frozen=True, eq=False)
class Weights:
    """A row, or an entry, for each level that is heard."""

    heard: NDArray[np.bool_]
    """Which of the study's levels have answers and are plausible."""
    by_question: Floats
    """The weight of one answer to each covering question, within its level."""
    answers: Floats
    precision: Floats
    by_size: Floats
    """The part of the plausible levels' people that each stands for."""
    unknown: float
    """The part of all the people that is at implausible levels."""


def weights_of(
    coverage: Coverage, answers: Floats, reports: Floats, implausible: tuple[int, ...]
) -> Weights | None:
    """From the answers to each covering question, and the reports of each level. None without any answer."""
    answered = coverage.by_level @ answers
    heard, unknown = answered > 0, 0.0
    if implausible:
        plausible = heard & ~np.isin(np.arange(len(heard)), implausible)
        # If all are implausible they give the estimate, and its interval is the whole range.
        unknown = float(reports[list(implausible)].sum() / max(reports.sum(), 1)) if plausible.any() else 1.0
        heard = plausible if plausible.any() else heard
    if not heard.any():
        return None
    members, reports = coverage.by_level[heard], reports[heard]
    # Questions are drawn blind, so weights that depend on how many answered each leave no bias.
    by_question = members * coverage.precision
    precision = by_question @ answers
    # A thin level that was heard also stands for the times when it would not have been.
    by_size = reports / (1 - (1 - np.minimum(members @ coverage.chances, 1)) ** reports)
    return Weights(
        heard, by_question / precision[:, None], answered[heard], precision, by_size / by_size.sum(), unknown
    )


def capped(by_size: Floats, variances: Floats) -> Floats:
    """Rows of weights `min(size, cap / variance)`, from no cap down to weights by precision.

    The part of a level that goes unweighted is bounded instead of estimated. For any such bound, a row of
    this form has the least variance (Donoho 1994; Armstrong and Kolesár 2018).
    """
    if len(by_size) == 1:
        return by_size[None]
    needs = by_size * variances
    caps = needs.max() * (needs.min() / needs.max()) ** _CAPS
    weights: Floats = by_size * np.minimum(1.0, caps / needs)
    return weights
