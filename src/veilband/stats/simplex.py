"""From noisy numbers to shares: none negative, summing to 1, and with less noise."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from veilband.stats.variance import Floats

_STRENGTHS = np.linspace(0, 1, 5)
_RAKINGS = 50


def nearest_shares(points: Floats) -> Floats:
    """The Euclidean projection of a point, or of each row, onto the simplex."""
    tops = np.sort(points)[..., ::-1].cumsum(axis=-1)
    cut = ((tops - 1) / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)
    shares: Floats = np.maximum(points - cut, 0.0)
    return shares


def shrunk_shares(point: Floats, centre: Floats, fitted: int, variance: float) -> tuple[Floats, float]:
    """Shares near a point whose every direction has this variance, drawn toward a centre, and how far.

    `fitted` counts the directions in which the centre follows the point. Projection alone suits a few
    large shares, and James-Stein suits shares near the centre: Stein's estimate of the error picks a
    step between them.
    """
    away, spent = point - centre, fitted + 3
    if (noise := (len(point) - spent) * variance) <= 0:
        return nearest_shares(point), 0.0
    pulls = noise / max(noise, float(away @ away)) * _STRENGTHS
    options = nearest_shares(point - pulls[:, None] * away)
    freedom = (1 - pulls) * np.maximum((options > 0).sum(axis=1) - spent, 0)
    best = (((options - point) ** 2).sum(axis=1) + 2 * variance * freedom).argmin()
    return options[best], float(pulls[best])


def trend(bands: Floats, variance: float) -> tuple[Floats, int]:
    """The slow waves of ordered bands' cosine series, as many as stand out from the noise, and how many."""
    count = len(bands)
    waves = np.fft.rfft(np.concatenate([bands, bands[::-1]]))[:count]
    power = abs(waves[1:]) ** 2 / (2 * count * variance)
    kept = np.arange(count - 1)
    left, left_power = count - 1 - kept, power[::-1].cumsum()[::-1]
    # The error of James-Stein on the waves left, and of the waves kept: twice over, since they were chosen.
    fitted = int((left * (1 - left / np.maximum(left, left_power)) + 2 * kept).argmin())
    return np.fft.irfft(waves[: fitted + 1], 2 * count)[:count], fitted


def raked(cells: Floats, margins: Sequence[Floats], floor: float) -> Floats:
    """A cross-tab scaled until it adds up to these margins. `floor` keeps every cell able to grow."""
    unrelated: Floats = reduce(np.multiply.outer, margins)
    table = cells.reshape(unrelated.shape) + floor * unrelated
    for _ in range(_RAKINGS):
        miss = 0.0
        for axis, margin in enumerate(margins):
            slices = np.moveaxis(table, axis, -1)
            sums = slices.reshape(-1, len(margin)).sum(axis=0)
            slices *= np.divide(margin, sums, out=np.zeros(len(margin)), where=sums > 0)
            miss += abs(sums - margin).max()
        if miss < floor:
            break
    return table.reshape(-1)
