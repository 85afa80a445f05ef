"""The point estimate's error beside the unbiased one's. benchmarks/accuracy.py sets it beside a peer's."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.helpers import make_study
from tests.stats.trials import FALSE_ALARM, figures, tallies
from veilband import Study
from veilband.stats.estimator import Asked, estimate_tally

LEVELS = ["1/3", "2/3", 1]


def errors(found, truth, position=0, **options):
    """Each trial's squared error: of the estimate, and of the unbiased one."""
    shares = [estimate_tally(tally, Asked(attributes=[position], **options)).attributes[0] for tally in found]
    return ((figures(shares)[:2] - truth) ** 2).sum(axis=2)


def above(ours, others, factor):
    """Whether our error is above `factor` times the other, by more than chance explains."""
    excess = ours - factor * others
    return excess.mean() > norm.isf(FALSE_ALARM) * excess.std() / len(excess) ** 0.5


def among_others(shares):
    """A table of the first attribute and three that never vary."""
    joint = np.zeros((len(shares), 2, 2, 2))
    joint[:, 0, 0, 0] = shares
    return joint


@pytest.mark.parametrize(("size", "most"), [(2, 0.65), (6, 0.5)])
def test_without_a_link_the_error_is_far_below_the_unbiased_ones(size, most):
    study, shares = make_study((size, 2, 2, 2), levels=LEVELS), np.arange(1, size + 1) / sum(range(size + 1))
    ours, unbiased = errors(tallies(study, among_others(shares), 8000, 500), shares)
    assert not above(ours, unbiased, most)
    assert above(unbiased, ours, 1)


@pytest.mark.parametrize("size", [2, 3])
def test_no_size_of_link_costs_much(size):
    study, shares = make_study((size, 2, 2, 2), levels=LEVELS), np.full(size, 1 / size)
    for hidden in 0.15, 0.3, 0.45, 0.9:
        found = list(tallies(study, among_others(shares), 8000, 250, hidden))
        assert not above(*errors(found, shares), 1.4)
    assert above(*errors(found, shares, assume_independent=True), 1.4)


def test_a_link_found_in_one_attribute_corrects_those_that_go_with_it():
    joint = np.zeros((4, 4, 2, 2))
    joint[..., 0, 0] = (np.eye(4) + 0.25) / 8
    study = make_study(joint.shape, epsilon=4, levels=LEVELS)
    ours, unbiased = errors(tallies(study, joint, 20_000, 250, 0.7), 0.25, position=1)
    assert above(unbiased, ours, 1.15)


def test_ordered_bands_are_smoothed_and_a_spike_is_kept():
    bands = {"name": "a", "edges": list(range(59)), "required": True}
    ordered = Study.from_document({"name": "bands", "epsilon": 1, "attributes": [bands]})
    bell = norm.pdf(range(60), 25, 9) / norm.pdf(range(60), 25, 9).sum()
    smoothed, unordered = (
        errors(tallies(s, bell, 20_000, 40), bell)[0] for s in (ordered, make_study([60], epsilon=1))
    )
    assert above(unordered, smoothed, 1.5)
    ours, unbiased = errors(tallies(ordered, np.eye(60)[7], 20_000, 40), np.eye(60)[7])
    assert above(unbiased, ours, 3)
