"""From noisy numbers to shares: none negative, summing to 1, and with less noise."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from veilband.stats.variance import Floats

_STRENGTHS = np.linspace(0, 1, 5)[:, None]
_SMOOTH_WAVES = 4
_RAKINGS = 50


def nearest_shares(points: Floats) -> Floats:
    """The Euclidean projection of a point, or of each row, onto the simplex."""
    tops = np.sort(points)[..., ::-1].cumsum(axis=-1)
    cut = ((tops - 1) / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)
    shares: Floats = np.maximum(points - cut, 0.0)
    return shares


def shrunk_shares(point: Floats, centre: Floats | float, variance: float) -> Floats:
    """Shares near a point whose every direction has this variance, drawn toward a centre if that helps.

    Projection alone suits a few large shares, and James-Stein suits shares near the centre.
    Stein's estimate of the error picks among the steps between them.
    """
    away = point - centre
    pull = _james_stein(len(point) - 1, variance, float(away @ away)) * _STRENGTHS
    if not pull[-1, 0]:
        return nearest_shares(point)
    options = nearest_shares(point - pull * away)
    freedom = (1 - pull[:, 0]) * np.maximum((options > 0).sum(axis=1) - 3, 0)
    best: Floats = options[(((options - point) ** 2).sum(axis=1) + 2 * variance * freedom).argmin()]
    return best


def smoothed(bands: Floats, variance: float) -> Floats:
    """Ordered bands with each octave of their cosine series shrunk on its own, so ripples of noise go."""
    count, start = len(bands), _SMOOTH_WAVES
    if count < 2 * start:
        return bands
    waves = np.fft.rfft(np.concatenate([bands, bands[::-1]]))
    while start < count:
        octave = waves[start : min(2 * start, count)]
        octave *= 1 - _james_stein(len(octave), variance, np.vdot(octave, octave).real / count)
        start *= 2
    return np.fft.irfft(waves)[:count]


def product(margins: Sequence[Floats]) -> Floats:
    """The cells of a cross-tab whose attributes are unrelated."""
    return reduce(np.multiply.outer, margins).reshape(-1)


def raked(cells: Floats, margins: Sequence[Floats], floor: float) -> Floats:
    """A cross-tab scaled until it adds up to these margins. `floor` keeps every cell able to grow."""
    table = (cells + floor * product(margins)).reshape([len(margin) for margin in margins])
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


def _james_stein(directions: int, variance: float, squared_length: float) -> float:
    """The part of a vector to take away."""
    noise = max(directions - 2, 0) * variance
    return noise / max(noise, squared_length) if noise else 0.0
