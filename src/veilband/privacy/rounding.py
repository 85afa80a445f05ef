"""A mean's value, rounded at random to a point of an even grid so that its expectation is kept.

The grid spans the mean's range. In a question that also asks the attribute's band it spans only that band, so
that one answer tells both at little more than the cost of one.
"""

import numpy as np
from numpy.typing import NDArray

from veilband.privacy.entropy import Noise, Numbers
from veilband.study import Attribute
from veilband.study.attribute import OFF_SCALE, SCALE, SCALE_BITS


def grid_points(codes: Numbers, grid: int, noise: Noise) -> Numbers:
    """For each scale code, one of the two nearest of `grid` points. No value gets the cell after the last.

    This noise protects nothing: the point is as secret as the value, and goes to the question's randomiser.
    """
    places = codes.astype(np.uint32) * np.uint32(grid - 1)
    points = (places + noise.below(len(codes), SCALE)) >> SCALE_BITS
    return np.where(codes == OFF_SCALE, np.uint16(grid), points.astype(np.uint16))


def band_ends(attribute: Attribute) -> NDArray[np.int64]:
    """The scale codes at which each category begins, and those at which it ends. For no value both are 0."""
    ends = [0, *map(attribute.scale_code, attribute.edges), SCALE]
    return np.array([[*ends[:-1], 0], [*ends[1:], 0]], np.int64)


def within_bands(attribute: Attribute, bands: Numbers, codes: Numbers) -> Numbers:
    """Scale codes as they would be if each value's own band were the whole range."""
    low, high = band_ends(attribute).take(bands, axis=1)
    inside: Numbers = (codes.astype(np.int64).clip(low, high) - low) * SCALE // np.maximum(high - low, 1)
    return inside
