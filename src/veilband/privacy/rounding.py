"""A mean's value, rounded at random to a point of an even grid so that its expectation is kept."""

import numpy as np

from veilband.privacy.entropy import Noise, Numbers
from veilband.study.attribute import OFF_SCALE, SCALE, SCALE_BITS


def grid_points(codes: Numbers, grid: int, noise: Noise) -> Numbers:
    """For each scale code, one of the two nearest of `grid` points. No value gets the cell after the last.

    This noise protects nothing: the point is as secret as the value, and goes to the question's randomiser.
    """
    places = codes.astype(np.uint32) * np.uint32(grid - 1)
    points = (places + noise.below(len(codes), SCALE)) >> SCALE_BITS
    return np.where(codes == OFF_SCALE, np.uint16(grid), points.astype(np.uint16))
