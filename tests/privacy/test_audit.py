"""The audit passes the real mechanisms (false-alarm rate 1e-9 a run) and catches broken ones."""

import json
import sys
from fractions import Fraction

import numpy as np
import pytest

from tests.helpers import make_study, run, shared
from veilband import Study
from veilband.cli.main import main
from veilband.lab.audit import audit_plan
from veilband.privacy import odds, projection, subset
from veilband.privacy.entropy import Noise
from veilband.privacy.plan import Plan
from veilband.privacy.sets import MemberLists
from veilband.stats.planner import plan_for

MECHANISMS = pytest.mark.parametrize("mechanism", ["subset", "projection"])


def audited(sizes=(12, 5), **keys):
    # A plan keeps its randomisers, so a broken one must not be the planner's cached plan.
    plan = Plan.from_json(plan_for(make_study(sizes, levels=[1], **keys)).to_json())
    return audit_plan(plan, 50_000)


@MECHANISMS
@pytest.mark.parametrize("sizes", [(12, 5), (200,)])
def test_real_mechanisms_pass_and_the_bound_is_tight(mechanism, sizes):
    for finding in audited(sizes, mechanism=mechanism, epsilon=1.5):
        assert not finding.breach
        assert finding.exact_epsilon == pytest.approx(float(finding.budget), abs=1e-6)
        assert float(finding.budget) - 0.45 < finding.sampled_epsilon <= finding.budget


@MECHANISMS
def test_means_pass_and_a_leak_through_one_is_caught(monkeypatch, mechanism):
    attributes = [{"name": "x", "mean_range": [0, 9]}]
    study = Study.from_document(
        {"name": "m", "epsilon": 1.5, "mechanism": mechanism, "attributes": attributes}
    )
    (found,) = audit_plan(plan_for(study), 50_000)
    assert not found.breach
    assert found.sampled_epsilon > 1.2
    monkeypatch.setattr(Noise, "coins", lambda self, count, threshold: np.ones(count, bool))
    assert audit_plan(plan_for(study), 50_000)[0].breach


def test_an_ordered_subset_is_caught(monkeypatch):
    around = MemberLists.around

    def anchor_first(self, anchors, noise):
        members = around(self, anchors, noise).view("<u2")
        order = np.argsort(members != anchors[:, None], axis=1, kind="stable")
        return np.take_along_axis(members, order, axis=1).view(np.uint8)

    monkeypatch.setattr(MemberLists, "around", anchor_first)
    (finding,) = audited((24,), epsilon=1)
    assert finding.breach
    assert finding.malformed > 0
    assert finding.sampled_epsilon > finding.budget


@MECHANISMS
def test_coins_with_too_little_noise_are_caught_by_the_experiment(monkeypatch, mechanism):
    coins = Noise.coins

    def short_of_noise(self, count, threshold):
        return coins(self, count, threshold + int(0.3 * (odds.COIN_SIDES - threshold)))

    monkeypatch.setattr(Noise, "coins", short_of_noise)
    finding = audited(mechanism=mechanism)[0]
    assert finding.exact_epsilon <= finding.budget < finding.sampled_epsilon
    assert finding.breach


@MECHANISMS
def test_a_threshold_slightly_too_high_is_caught_exactly(monkeypatch, mechanism):
    for module in (subset, projection):
        monkeypatch.setattr(module, "exp_below", lambda budget: odds.exp_below(budget + Fraction(1, 10**6)))
    monkeypatch.setattr(sys.modules[__name__], "plan_for", plan_for.__wrapped__)
    assert all(finding.breach for finding in audited(mechanism=mechanism))


def leave_the_last_category_unprotected(monkeypatch):
    randomize = subset.Subset.randomize

    def broken(self, values, noise):
        answers, last = randomize(self, values, noise), values == self.cells - 1
        answers[last] = self._sets.around(values[last], noise)
        return answers

    monkeypatch.setattr(subset.Subset, "randomize", broken)


def test_an_unprotected_last_category_is_caught(monkeypatch):
    leave_the_last_category_unprotected(monkeypatch)
    assert all(finding.sampled_epsilon > finding.budget for finding in audited())


def test_the_command_fails_on_a_breach(monkeypatch, capsys):
    leave_the_last_category_unprotected(monkeypatch)
    monkeypatch.setattr(
        sys, "argv", ["veilband", "audit", str(shared("studies/brfss.toml")), "--samples", "20000"]
    )
    with pytest.raises(SystemExit, match="1"):
        main()
    printed = capsys.readouterr()
    assert "BREACH" in printed.out
    assert "Privacy is breached" in printed.err


def test_the_command_passes_a_real_study():
    found = json.loads(run("audit", shared("studies/lifesnaps.toml"), "--format", "json").stdout)
    assert found["passed"]
    assert [level["level"] for level in found["levels"]] == ["1/6", "1/3", "2/3", "1"]
    assert all(
        0 < level["sampled_epsilon"] < level["exact_epsilon"] <= level["budget"] for level in found["levels"]
    )
