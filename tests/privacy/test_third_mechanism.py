"""A mechanism is one module and one entry. This adds unary encoding in that way, and uses it."""

import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import veilband as vb
from tests.helpers import make_study
from tests.results.answers import seeded_reports
from veilband.lab.audit import audit_plan
from veilband.mechanisms import MECHANISMS, Mechanism
from veilband.privacy.odds import COIN_SIDES, coin_threshold, exp_below
from veilband.privacy.randomiser import Randomiser
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing

FALSE_ALARM = 1e-7
SHARES = [0.1, 0.2, 0.3, 0.4]


class Unary(Randomiser):
    """A byte for each cell, set for the true one. A coin keeps each, and otherwise it is flipped."""

    def __init__(self, cells, budget):
        self.cells = self.width = cells
        self.size, self.threshold = 1, coin_threshold(exp_below(budget / 2))
        self.p = self.threshold / COIN_SIDES
        self.q = self.least_support = 1 - self.p
        self.terms = (self.p * self.q / (self.p - self.q) ** 2, 1.0)

    @classmethod
    def for_question(cls, study, level, attributes, cells, size):
        return cls(cells, study.budget(level))

    @classmethod
    def best_size(cls, study, level, cells):
        return 1, cls(cells, study.budget(level)).terms

    def _randomize(self, values, noise):
        kept = noise.coins(len(values) * self.cells, self.threshold).reshape(-1, self.cells)
        return ((values[:, None] == np.arange(self.cells)) == kept).view(np.uint8)

    @property
    def likelihood_ratio(self):
        return Fraction(self.threshold, COIN_SIDES - self.threshold) ** 2

    def valid(self, answers):
        return (answers <= 1).all(axis=1)

    def support(self, answers):
        return answers.sum(axis=0, dtype=np.int64)

    def supports(self, answers, cell):
        return answers[:, cell] == 1


class Unflipped(Unary):
    def _randomize(self, values, noise):
        return (values[:, None] == np.arange(self.cells)).view(np.uint8)


@pytest.mark.parametrize("randomiser", [Unary, Unflipped])
def test_a_new_mechanism_is_planned_estimated_and_audited(monkeypatch, randomiser):
    monkeypatch.setitem(MECHANISMS, "unary", Mechanism((), lambda cells: 1, True, "It was unary."))
    monkeypatch.setitem(sys.modules, "veilband.privacy.unary", SimpleNamespace(RANDOMISER=randomiser))
    study = make_study((4, 2), name=randomiser.__name__, levels=[1], mechanism="unary")
    table = {"a0": np.repeat(range(4), [int(40_000 * share) for share in SHARES]), "a1": [0, 1] * 20_000}
    confidence = 1 - FALSE_ALARM / len(SHARES)
    result = vb.estimate(study, list(seeded_reports(study, table)), confidence=confidence)
    rows, sizing = result.rows()[:4], Sizing(plan_for(study), [0, 1], confidence)

    covered = all(row["low"] < share < row["high"] for row, share in zip(rows, SHARES, strict=True))
    margin = np.mean([row["high"] - row["low"] for row in rows]) / 2
    as_planned = margin == pytest.approx(sizing.margin(sizing.targets[0], 40_000), rel=0.1)
    assert (covered and as_planned) == (randomiser is Unary)
    assert any(level.breach for level in audit_plan(plan_for(study), 20_000)) == (randomiser is Unflipped)
    assert "It was unary." in result.to_html()
