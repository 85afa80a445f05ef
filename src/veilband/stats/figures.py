"""Figures, and arithmetic that carries their covariance.

A figure is a constant plus multiples of parts. Its interval joins the parts' own intervals by the method of
variance estimates recovery (MOVER), and a ratio's is Fieller's.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import copysign, erfc, fsum, inf, isfinite, nan, sqrt
from numbers import Real
from typing import Any, NamedTuple, Protocol

from veilband.errors import DataError

_HALVINGS = 40


class Source(Protocol):
    """A measurement that figures rest on."""

    @property
    def standard_error(self) -> float: ...

    def correlation(self, other: Any) -> float: ...

    def hidden_covariance(self, other: Any) -> tuple[float, float]: ...


@dataclass(frozen=True, eq=False)
class Part:
    """One measurement, or one ratio."""

    estimate: float
    floor: float
    ceiling: float
    """But for noise, the truth lies between these two. They differ where a bias is bounded."""
    down: float
    up: float
    """How far noise takes the interval below the floor, and above the ceiling."""
    limits: tuple[float, float]
    """What the truth can be at all."""
    slopes: Mapping[Source, float]


class _Ends(NamedTuple):
    floor: float
    ceiling: float
    down: float
    up: float


class _Correlations(dict[tuple[Source, Source], float]):
    """Worked out once for each pair. Figures that may be combined share one of these."""

    def __missing__(self, pair: tuple[Source, Source]) -> float:
        self[pair] = self[pair[::-1]] = found = pair[0].correlation(pair[1])
        return found

    def covariance(self, one: Mapping[Source, float], other: Mapping[Source, float]) -> float:
        pairs = product(one.items(), other.items())
        return fsum(g * h * a.standard_error * b.standard_error * self[a, b] for (a, g), (b, h) in pairs)

    def between(self, one: Part, other: Part) -> float:
        if not (shared := self.covariance(one.slopes, other.slopes)):
            return 0.0
        return shared / sqrt(
            self.covariance(one.slopes, one.slopes) * self.covariance(other.slopes, other.slopes)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Figure:
    """A share, a mean, or arithmetic on them: `a - b`, `a + b`, `a / b`, and any of those with a number."""

    _parts: Mapping[Part, float]
    _constant: float
    _reach: float
    _correlations: _Correlations
    _null_contrast: Figure | None = None
    """For a ratio, the difference of its two sides, which is 0 where the ratio is 1."""

    # NumPy numbers then leave the arithmetic to this class.
    __array_ufunc__ = None

    @classmethod
    def of(cls, part: Part, reach: float) -> Figure:
        return cls({part: 1.0}, 0.0, reach, _Correlations())

    def beside(self, other: Figure) -> Figure:
        """This figure, marked as coming from the same result as another."""
        return replace(self, _correlations=other._correlations)

    @cached_property
    def estimate(self) -> float:
        """Never shrunk or clipped, so noise can take a rare share below 0."""
        return self._constant + sum(factor * part.estimate for part, factor in self._parts.items())

    @property
    def low(self) -> float:
        ends, (least, most) = self._ends, self._limits
        # Noise that takes a figure past a limit must not shrink its interval to a point.
        return min(max(min(ends.floor, most) - ends.down, least), self.estimate)

    @property
    def high(self) -> float:
        ends, (least, most) = self._ends, self._limits
        return max(min(max(ends.ceiling, least) + ends.up, most), self.estimate)

    @property
    def standard_error(self) -> float:
        """Of the estimate. It leaves out any bias that the interval bounds."""
        if not isfinite(self._ends.down + self._ends.up):
            return inf
        slopes = self._slopes
        return sqrt(max(self._correlations.covariance(slopes, slopes) + self._hidden_variance, 0.0))

    @property
    def p_value(self) -> float:
        """Against 0, and for a ratio against 1. Below 0.05 just where a 95% interval leaves that out."""
        if self._null_contrast is not None:
            return self._null_contrast.p_value
        ends = self._ends
        gap, noise = (ends.floor, ends.down) if self.estimate > 0 else (-ends.ceiling, ends.up)
        if not (gap > 0 and isfinite(noise)):
            return 1.0
        return erfc(self._reach * gap / noise / sqrt(2)) if noise else 0.0

    def chance_above_zero(self) -> float:
        """If this figure is what is expected, how often its interval would lie above 0: a study's power."""
        floor, _, down, _ = self._ends
        return erfc(self._reach * (1 - floor / down) / sqrt(2)) / 2 if down else float(floor > 0)

    def __repr__(self) -> str:
        return f"<figure {self.estimate:.4g}, from {self.low:.4g} to {self.high:.4g}>"

    def __add__(self, other: Figure | float) -> Figure:
        other = self._alike(other)
        parts = dict(self._parts)
        for part, factor in other._parts.items():
            parts[part] = parts.get(part, 0.0) + factor
        return self._with(parts, self._constant + other._constant)

    def __mul__(self, factor: float) -> Figure:
        if isinstance(factor, Figure):
            raise DataError("Two figures cannot be multiplied. Multiply a figure by a number.")
        number = self._alike(factor)._constant
        return self._with(
            {part: number * each for part, each in self._parts.items()}, number * self._constant
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Figure:
        return self * -1

    def __sub__(self, other: Figure | float) -> Figure:
        return self + -self._alike(other)

    def __rsub__(self, other: float) -> Figure:
        return -self + other

    def __truediv__(self, other: Figure | float) -> Figure:
        bottom = self._alike(other)
        if not bottom._parts:
            if not bottom._constant:
                raise DataError("A figure cannot be divided by 0.")
            return self * (1 / bottom._constant)
        negative = bottom.estimate < 0 and bottom._limits[0] < 0
        part = _ratio(-self, -bottom) if negative else _ratio(self, bottom)
        return replace(self._with({part: 1.0}, 0.0), _null_contrast=self - bottom)

    def __rtruediv__(self, other: float) -> Figure:
        return self._alike(other) / self

    def _with(self, parts: Mapping[Part, float], constant: float) -> Figure:
        kept = {part: factor for part, factor in parts.items() if factor}
        return Figure(kept, constant, self._reach, self._correlations)

    def _alike(self, other: object) -> Figure:
        if isinstance(other, Real) and isfinite(other):
            return self._with({}, float(other))
        if not isinstance(other, Figure):
            raise DataError(
                f"A figure can be combined with a figure or a finite number, not with {other!r:.60}."
            )
        if other._correlations is not self._correlations:
            raise DataError(
                "These figures come from different results, so their covariance is unknown. Take both from "
                'one result: among= picks a group, and period= one period of a query with by="round".'
            )
        return other

    @cached_property
    def _slopes(self) -> dict[Source, float]:
        slopes: dict[Source, float] = {}
        for part, factor in self._parts.items():
            for source, slope in part.slopes.items():
                slopes[source] = slopes.get(source, 0.0) + factor * slope
        return slopes

    @cached_property
    def _hidden_variance(self) -> float:
        """The most that covariances which cannot be estimated could add."""
        pairs = combinations(self._slopes.items(), 2)
        return 2 * fsum(max(g * h * end for end in a.hidden_covariance(b)) for (a, g), (b, h) in pairs)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        scaled = [sorted(factor * end for end in part.limits) for part, factor in self._parts.items()]
        least, most = (sum(ends[side] for ends in scaled) for side in (0, 1))
        return self._constant + least, self._constant + most

    @cached_property
    def _ends(self) -> _Ends:
        """Bounded biases add up. Noise adds as a variance, each part's taken on the side that matters."""
        floor = ceiling = self._constant
        downs, ups = {}, {}
        for part, factor in self._parts.items():
            floor += min(factor * part.floor, factor * part.ceiling)
            ceiling += max(factor * part.floor, factor * part.ceiling)
            downs[part] = factor * (part.down if factor > 0 else part.up)
            ups[part] = factor * (part.up if factor > 0 else part.down)
        return _Ends(floor, ceiling, self._joined(downs), self._joined(ups))

    def _joined(self, distances: Mapping[Part, float]) -> float:
        if not all(map(isfinite, distances.values())):
            return inf
        square = fsum(each * each for each in distances.values()) + self._reach**2 * self._hidden_variance
        for (one, first), (other, second) in combinations(distances.items(), 2):
            square += 2 * first * second * self._correlations.between(one, other)
        return sqrt(max(square, 0.0))

    @property
    def _holds_zero(self) -> bool:
        floor, ceiling, down, up = self._ends
        return not (floor - down > 0 or ceiling + up < 0)


def _ratio(top: Figure, bottom: Figure) -> Part:
    """The ratios `r` for which the interval of `top - r * bottom` holds 0, if the bottom is not negative."""
    # Only noise takes a share to 0 or below, and dividing by that means nothing.
    estimate = top.estimate / bottom.estimate if bottom.estimate > 0 else nan
    signed = top._limits[0] >= 0 and bottom._limits[0] >= 0
    limits = (0.0 if signed else -inf, inf)
    if signed and estimate < 0 and bottom._holds_zero:
        estimate = nan
    if not (isfinite(estimate) and bottom._ends.floor > 0):
        return Part(estimate, 0.0, 0.0, inf, inf, limits, {})
    corners = [one / other for one in top._ends[:2] for other in bottom._ends[:2]]
    inside = (top._ends.floor + top._ends.ceiling) / (bottom._ends.floor + bottom._ends.ceiling)
    if not bottom._holds_zero:
        step = (abs(inside) + min(*top._ends[2:], abs(top.estimate) + 1) / bottom.estimate) / 4
        low, high = (_last_kept(top, bottom, inside, way * step) for way in (-1, 1))
    else:
        # The bottom may be 0, so there is no high end. If it cannot be less, there may still be a low one.
        above = signed and inside > 0 and not top._holds_zero
        low, high = _last_kept(top, bottom, inside, -inside) if above else -inf, inf
    floor, ceiling = max(min(corners), low), min(max(corners), high)
    slopes = ((top - bottom * estimate) / bottom.estimate)._slopes
    return Part(estimate, floor, ceiling, floor - low, high - ceiling, limits, slopes)


def _last_kept(top: Figure, bottom: Figure, kept: float, step: float) -> float:
    """From a ratio that is kept, walk out in growing steps to one that is not, and then halve the gap."""
    for _ in range(_HALVINGS):
        if not step or not (top - bottom * (kept + step))._holds_zero:
            break
        kept, step = kept + step, 2 * step
    else:
        return copysign(inf, step)
    for _ in range(_HALVINGS):
        step /= 2
        kept += step * (top - bottom * (kept + step))._holds_zero
    return kept
