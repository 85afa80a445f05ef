"""From a tally to estimates."""

from collections.abc import Sequence
from itertools import product
from statistics import NormalDist

import numpy as np

from veilband.errors import VeilbandError
from veilband.stats.estimates import Distribution, Estimates, Share
from veilband.stats.tally import Tally
from veilband.study.study import Group


def estimate_tally(
    tally: Tally,
    *,
    confidence: float = 0.95,
    assume_independent: bool = False,
    rounds_pooled: int = 1,
    attributes: Sequence[int] | None = None,
    crosstabs: Sequence[Group] | None = None,
) -> Estimates:
    """Estimate the given attributes and cross-tabs, or all that the study declares."""
    if not 0 < confidence < 1:
        raise VeilbandError("Give a confidence between 0 and 1, such as 0.95.")
    study = tally.plan.study
    reach = NormalDist().inv_cdf((1 + confidence) / 2) * min(study.per_device, rounds_pooled) ** 0.5
    positions = range(len(study.attributes)) if attributes is None else attributes
    return Estimates(
        reports=tally.reports,
        reports_by_level=tuple(tally.reports_by_level),
        attributes=tuple(_distribution(tally, (at,), reach) for at in positions),
        crosstabs=tuple(
            _distribution(tally, group, reach)
            for group in (study.crosstabs if crosstabs is None else crosstabs)
        ),
    )


def _distribution(tally: Tally, target: Group, reach: float) -> Distribution:
    plan, study = tally.plan, tally.plan.study
    cells = study.cells(target)
    total, variance, answers = np.zeros(cells), 0.0, 0
    for number, counts in tally.counts.items():
        if plan.questions[number].attributes == target:
            p, q = plan.randomiser(number).p, plan.randomiser(number).q
            total += (counts[:-1] - q * counts[-1]) / (p - q)
            variance += counts[-1] / (2 * (p - q)) ** 2
            answers += int(counts[-1])
    unbiased = total / max(answers, 1)
    margin = float(reach * variance**0.5 / answers) if answers else 1.0
    best = unbiased.clip(1e-9) / unbiased.clip(1e-9).sum()
    labels = product(*(study.attributes[at].categories for at in target))
    return Distribution(
        attributes=tuple(study.attributes[at].name for at in target),
        shares=tuple(
            Share(
                label, e, min(e, max(0.0, u - margin)), max(e, min(1.0, u + margin)), u if answers else None
            )
            for label, e, u in zip(labels, best.tolist(), unbiased.tolist(), strict=True)
        ),
        answers=answers,
    )
