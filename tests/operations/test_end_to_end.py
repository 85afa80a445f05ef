"""Against real services: a device written from the specification, the textbook's estimate, an export."""

import json
import math
import struct
from datetime import UTC, datetime, timedelta
from hashlib import blake2s

import numpy as np
import pytest

import veilband as vb
from tests.helpers import make_study, run
from tests.operations import paper_device as paper
from tests.operations.test_vectors import PLANS, vectors
from tests.services import wire
from veilband.collector.report_files import ReportFile
from veilband.privacy.reports import decode

TODAY = datetime.now(UTC).date()


def stored(services, plan):
    """Each slot's report."""
    statement = "SELECT slot, report FROM reports JOIN studies ON study = id WHERE plan = :plan"
    return dict(services.sql("collector", statement, plan=plan.to_json()))


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_a_device_written_from_the_specification_joins_and_uploads(services, mechanism):
    rounds = {"every": "week", "start": TODAY - timedelta(15), "end": TODAY}
    study = make_study((4, 3, 300), name=mechanism, mechanism=mechanism, levels=[1], rounds=rounds)
    plan = services.add_study(study)
    slot_key = paper.sha256((services.path / "authority/slot-key").read_bytes().strip())
    expected = {}
    for at, invitation in enumerate(services.invite("device", 20, mechanism)):
        device, values = paper.Device(invitation, at % 2), {"a0": 1, "a1": 2, "a2": 299}
        assert [device.report(TODAY, values), device.report(TODAY, values)] == ["stored", "repeat"]
        named = paper.sha256(plan.to_json()) + (2).to_bytes(4) + bytes.fromhex(device.participant[1:])
        expected[blake2s(named, key=slot_key, digest_size=16).digest()] = device.saved[2][0]
    with pytest.raises(paper.Rejected, match="urn:veilband:problem:rounds-used"):
        device.report(TODAY - timedelta(7), values)
    assert stored(services, plan) == expected
    assert wire.join(services.invite("analyst", study=mechanism)[0]).count() == 20


def test_that_device_takes_part_in_a_trial_from_a_link(services):
    rounds = {"every": "week", "start": TODAY - timedelta(15), "end": TODAY, "waves": [0, 12]}
    study = PLANS["trial"][0].study.changed(rounds=rounds)
    services.add_study(study)
    link = "https://example.org/#" + services.invite(study=study.name, groups={"arm": "control"})[0]
    values = {"sleep": 431, "gender": "Male"}
    assert paper.Device(link, 1, TODAY).report(TODAY, values) == "stored"
    with pytest.raises(paper.Rejected, match="already-reported"):
        paper.Device(link, 0, TODAY).report(TODAY, values)


@pytest.mark.parametrize("name", PLANS)
def test_that_device_s_noise_is_what_the_estimator_expects(name, monkeypatch):
    """About 100 counts, each within 6.5 standard deviations: a false alarm has a chance below 1e-6."""
    ours, theirs = PLANS[name]
    values = next(case for case in vectors("plans") if case["note"] == name)["records"][0]["values"]

    def fits():
        tally = vb.Tally.of(decode(ours, [theirs.draw_report(0, values) for _ in range(8000)]))
        for number, counts in tally.counts.items():
            randomiser, cell = ours.randomiser(number), theirs.cell(number, values)
            chances = np.where(np.arange(randomiser.cells) == cell, randomiser.p, randomiser.q)
            spread = np.sqrt(counts[-1] * chances * (1 - chances))
            wrong = abs(counts[:-1] - counts[-1] * chances) > 6.5 * spread
            # A fixed Φ shifts the support of the other cells.
            if wrong[cell] or (wrong.any() and theirs.mechanism == "subset"):
                return False
        return True

    assert fits()
    honest = paper.threshold
    monkeypatch.setattr(
        paper, "threshold", lambda mechanism, budget, *rest: honest(mechanism, 2 * budget, *rest)
    )
    assert not fits()


def textbook(plan, reports, target):
    """Each report is a vector with one entry of ±c·√m. Their mean is projected back through Φ."""
    vectors = []
    for number, answer in (struct.unpack("<HI", report) for report in reports):
        question = plan.questions[number]
        if question["attributes"] == plan.targets[target]:
            rows, cells = question["size"], plan.cells(question)
            odds = math.exp(plan.weights[question["level"]] * plan.study["epsilon"])
            vectors.append(np.zeros(rows))
            vectors[-1][answer // 2] = (2 * (answer % 2) - 1) * (odds + 1) / (odds - 1) * math.sqrt(rows)
    signs = [
        [paper.phi_is_positive(plan.seed, target, row, at) for at in range(cells)] for row in range(rows)
    ]
    phi = (2 * np.array(signs) - 1) / math.sqrt(rows)
    return phi.T @ np.mean(vectors, axis=0)


def test_r8_the_projection_estimate_is_the_textbook_formula_on_the_stored_reports(services, tmp_path):
    study = make_study((5, 130), name="textbook", mechanism="projection", rows=64, levels=["3/4", 1])
    plan, chance = services.add_study(study), np.random.default_rng(8)
    for at, invitation in enumerate(services.invite("device", 30, study.name)):
        device = vb.Device.join(invitation, weight=(0.5, 0.75, 1)[at % 3], home=tmp_path / str(at))
        assert device.report({"a0": chance.integers(5), "a1": chance.integers(130)}) == vb.Outcome.SENT
    (invitation,) = services.invite("analyst", study=study.name)
    services.close(study.name)
    rows = vb.Analyst.join(invitation, home=tmp_path / "analyst").query().rows()

    reports = stored(services, plan).values()
    on_paper = paper.Plan(plan.to_json(), paper.sha256(plan.to_json()))
    expected = np.concatenate([textbook(on_paper, reports, target) for target in range(2)])
    assert len(reports) == 30
    assert [row["unbiased"] for row in rows] == pytest.approx(expected, abs=1e-7)


def test_r9_an_export_alone_gives_the_estimates_that_a_query_gives(services, tmp_path):
    study = make_study((4, 3), name="exported", crosstabs=[["a0", "a1"]])
    services.add_study(study)
    for at, invitation in enumerate(services.invite("device", 30, study.name)):
        assert wire.join(invitation, at % 5).report(codes=[at % 4, at % 3]) == ["stored"]
    (invitation,) = services.invite("analyst", study=study.name)
    services.close(study.name)
    answered = vb.Analyst.join(invitation, home=tmp_path / "analyst").query()

    recount = run("collector", "recount", services.path, "--study", study.name, "--format", "json")
    assert json.loads(recount.stdout).items() >= {"agree": True, "reports": 30}.items()
    run("collector", "export", services.path / "collector", cwd=tmp_path)
    tally = ReportFile(tmp_path / "reports.parquet").tallies()[study.name, 0]
    rebuilt = vb.estimate(tally.plan.study, tally).rows()
    assert [row | {"period": "all", "reports": 30, "waiting": 0} for row in rebuilt] == answered.rows()
