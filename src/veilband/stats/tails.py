"""The two tail probabilities that the estimates need. A bare install has no SciPy."""

from math import erfc, lgamma, log, sqrt
from numbers import Real
from statistics import NormalDist

import numpy as np

from veilband.errors import DataError
from veilband.text import quoted


def normal_reach(confidence: float) -> float:
    """How many standard deviations an interval of this confidence reaches to each side."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise DataError(
            f"The confidence cannot be {quoted(confidence)}. Give a number between 0 and 1, such as 0.95."
        )
    return -NormalDist().inv_cdf((1 - float(confidence)) / 2)


def chi_square_tail(statistic: float, freedom: int) -> float:
    """The chance of a chi-square at least this large. With whole degrees of freedom it is a finite sum."""
    half = statistic / 2
    if half <= 0:
        return 1.0
    first = freedom % 2 / 2
    steps = np.log(half / (first + np.arange(1, freedom // 2 + 1)))
    logs = steps.cumsum() - steps + (first * log(half) - half - lgamma(first + 1))
    return min(1.0, float(np.exp(logs).sum()) + (erfc(sqrt(half)) if first else 0.0))
