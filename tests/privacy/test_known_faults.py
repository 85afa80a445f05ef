"""Faults seen in other local-privacy libraries, ruled out through the public interface.

Others are ruled out beside their subject: predictable noise in test_noise.py, a whole record over its
budget in test_exact.py, and noise drawn again for a repeat in the device's tests.
"""

import numpy as np
import pytest
from scipy import stats

import veilband as vb
from tests.helpers import make_study

FALSE_ALARM = 1e-9


@pytest.mark.parametrize("cells", [64, 256])
def test_the_true_value_has_no_special_place_in_a_subset(cells):
    """No guess at a uniform value may beat e^ε / (e^ε + k − 1). False-alarm rate: 1e-9."""
    values = np.random.default_rng(0).integers(0, cells, 20_000)
    reports = vb.randomize(make_study((cells,), epsilon=1), {"a0": values})
    (answers,) = reports.answers.values()
    if cells == 256:
        members = np.unpackbits(answers, axis=1, bitorder="little").nonzero()[1].reshape(len(values), -1)
    else:
        members = answers.view("<u2")

    def readable(members):
        hits = int((members == values[:, None]).sum(axis=0).max())
        allowed = np.e / (np.e + cells - 1)
        return stats.binom.sf(hits - 1, len(values), allowed) < FALSE_ALARM / members.shape[1]

    assert not readable(members)
    true_first = np.argsort(members != values[:, None], axis=1, kind="stable")
    assert readable(np.take_along_axis(members, true_first, axis=1))


@pytest.mark.parametrize("value", [4, -1, 1.5, float("nan"), float("inf"), None, "four", 10**30])
def test_a_value_outside_the_domain_is_never_sent(value):
    with pytest.raises(vb.VeilbandError, match="a0"):
        vb.randomize(make_study(), {"a0": [0, value], "a1": [0, 1]})


def test_nan_is_randomised_like_any_other_value():
    study = vb.Study.from_document({"name": "t", "epsilon": 1, "attributes": [{"name": "x", "edges": [5]}]})
    sent = {value: set(vb.randomize(study, {"x": np.full(1000, value)})) for value in (float("nan"), 3.0)}
    first, second = sent.values()
    assert first == second
    assert len(first) == 3


@pytest.mark.parametrize("epsilon", [-1, 0, float("nan"), float("inf"), 21])
def test_a_senseless_budget_is_refused(epsilon):
    with pytest.raises(vb.VeilbandError, match="epsilon"):
        make_study(epsilon=epsilon)


@pytest.mark.parametrize("number", [-1, 10**6])
@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_a_report_holding_a_wild_number_is_not_counted(number, mechanism):
    study = make_study((4,), mechanism=mechanism, **({"rows": 100} if mechanism == "projection" else {}))
    (honest,) = vb.randomize(study, {"a0": [0]})
    forged = honest[:2] + number.to_bytes(8, "little", signed=True)[: len(honest) - 2]
    for report in (forged, number):
        with pytest.raises(vb.VeilbandError):
            vb.estimate(study, [honest, report])
