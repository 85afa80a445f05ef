"""The test vectors, held against both Veilband and the device that was written from the specification."""

import json
import re
from datetime import date
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from tests.helpers import ROOT, make_study
from tests.operations import paper_device as paper
from veilband import Tally, VeilbandError
from veilband.privacy.entropy import Noise
from veilband.privacy.plan import Plan
from veilband.privacy.projection import Projection
from veilband.privacy.randomize import true_cells
from veilband.privacy.reports import decode
from veilband.privacy.rounding import grid_points
from veilband.privacy.subset import Subset
from veilband.protocol import problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Envelope, Offer, Standing, StudyStanding
from veilband.protocol.sealing import Direction, unseal
from veilband.protocol.urls import checked_url

PAGE = (ROOT / "docs/protocol.md").read_text("utf-8")

raw = bytes.fromhex


def vectors(name, valid=True):
    cases = json.loads((ROOT / f"docs/vectors/{name}.json").read_text("utf-8"))
    chosen = [case for case in cases if case.get("valid", True) == valid]
    assert chosen
    return chosen


def both_plans(case):
    """Each side's way to read a pinned plan."""
    content, pin, url = case["plan"].encode(), raw(case["pin"]), "https://example.org"
    ours = Invitation(url, "device", bytes(16), pin)
    return lambda: ours.plan_in(
        Offer("device", "p", content, url, Standing(StudyStanding(0)))
    ), lambda: paper.Plan(content, pin)


PLANS = {case["note"]: [read() for read in both_plans(case)] for case in vectors("plans")}


def test_invitations():
    for case in vectors("invitations"):
        role, code, pin, url = case["role"], raw(case["code"]), raw(case["pin"]), case["authority_url"]
        assert paper.read_invitation(case["text"]) == (role, code, pin, url)
        ours = Invitation.decode(case["text"])
        assert ours == Invitation(url, role, code, pin, "credential" in case)
        assert ours.encode() == "".join(case["text"].split()).split("#")[-1]
        if ours.from_link:
            assert ours.link_credential == paper.credential_for(case["text"]) == case["credential"]
    for case in vectors("invitations", valid=False):
        for read in (paper.read_invitation, Invitation.decode):
            with pytest.raises((paper.Rejected, VeilbandError)):
                read(case["text"])


def test_plans():
    assert Plan.from_json(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]) == PLANS["activity"][0]
    for case in vectors("plans"):
        ours, theirs = PLANS[case["note"]]
        assert ours.report_length == theirs.report_length == case["report_length"]
        lottery = np.frombuffer(ours.lottery, "<u2").reshape(-1, 4096)
        for level, draw, question in map(dict.values, case["draws"]):
            assert lottery[level, draw] == theirs.question_for(level, draw) == question
        for values, cells in map(dict.values, case["records"]):
            codes = list(np.array(ours.study.codes(values))[:, None])
            for number, cell in enumerate(cells):
                # The vectors' values lie on points of the grid, so no draw has a say.
                (found,) = true_cells(ours, number, codes, np.array([0]), Noise.fresh())
                assert found == theirs.cell(number, values) == cell
    for case in vectors("plans", valid=False):
        for read in both_plans(case):
            with pytest.raises((paper.Rejected, VeilbandError)):
                read()


def test_rounds():
    for case in vectors("rounds"):
        joined = date.fromisoformat(case.get("joined", "2000-01-01"))
        ours = make_study(rounds=case["rounds"]).rounds.of_wearer(joined)
        spans = [tuple(map(date.fromisoformat, span)) for span in case["first_last_closing"]]
        assert [
            (ours.first_day(at), ours.last_day(at), ours.closing_day(at)) for at in range(ours.count)
        ] == spans
        assert paper.calendar(case["rounds"], joined) == spans
        for text, number in case["round_of"].items():
            day = date.fromisoformat(text)
            assert ours.containing(day) == paper.round_of(case["rounds"], day, joined) == number


@pytest.mark.parametrize("check", [checked_url, paper.checked])
def test_urls(check):
    for case in vectors("urls"):
        assert check(case["url"]).lower() == case["url"].lower()
    for case in vectors("urls", valid=False):
        with pytest.raises((paper.Rejected, VeilbandError)):
            check(case["url"])


def attribute(**keys):
    return make_study(attributes=[{"name": "x", **keys}]).attributes[0]


def test_categories():
    for case in vectors("categories"):
        assert attribute(categories=case["categories"]).code(case["value"]) == case["code"]
        assert case["value"] is None or paper.category(case["categories"], case["value"]) == case["code"]
    for case in vectors("categories", valid=False):
        with pytest.raises(VeilbandError):
            attribute(categories=case["categories"]).code(case["value"])
        with pytest.raises(paper.Rejected):
            paper.category(case["categories"], case["value"])


def test_means():
    for _, mean_range, value, code, grid, draw, point in map(dict.values, vectors("means")):
        assert (
            attribute(mean_range=mean_range).scale_code(value) == paper.scale_code(value, *mean_range) == code
        )
        noise = SimpleNamespace(below=lambda count, bound, draw=draw: np.full(count, draw, np.uint32))
        assert grid_points(np.array([code]), grid, noise)[0] == paper.grid_point(code, grid, draw) == point


def exact_threshold(mechanism, budget, cells, size):
    shape = (cells, size, budget)
    return (Subset(*shape) if mechanism == "subset" else Projection(*shape, "", 0)).threshold


def test_thresholds():
    for mechanism, epsilon, weight, cells, size, expected in map(dict.values, vectors("thresholds")):
        shape = (mechanism, Fraction(str(epsilon)) * Fraction(weight), cells, size)
        assert exact_threshold(*shape) == paper.threshold(*shape) == expected


def test_the_floating_point_threshold_is_never_too_large():
    chance, shortfalls = np.random.default_rng(1), []
    for at in range(4000):
        budget = Fraction(int(chance.integers(1, 2001)), 100 * int(chance.integers(1, 65)))
        size, cells = sorted(chance.choice(np.arange(1, 4097), 2, replace=False).tolist())
        shape = (("subset", "projection")[at % 2], budget, cells, size)
        shortfalls.append(exact_threshold(*shape) - paper.threshold(*shape))
    assert set(shortfalls) == {0, 1}
    assert sum(shortfalls) < 20


def test_phi():
    for seed, key, target, row, cells, positive in map(dict.values, vectors("phi")):
        ours = Projection(cells, 2**31, Fraction(1), seed, target).signs(np.array([row], np.uint32))
        theirs = sum(paper.phi_is_positive(seed, target, row, column) << column for column in range(cells))
        assert ours.tobytes() == theirs.to_bytes(cells // 8, "little") == raw(positive)
        assert paper.phi_key(seed) == raw(key)


def test_reports():
    for case in vectors("reports"):
        (ours, theirs), number = PLANS[case["plan"]], case["question"]
        support = Tally.of(decode(ours, [raw(case["report"])])).counts[number][:-1]
        assert np.flatnonzero(support).tolist() == case["supports"]
        if "row" in case:
            assert theirs.spell_sign(number, case["row"], case["sign"]) == raw(case["report"])
        else:
            assert theirs.spell_set(number, case["supports"]) == raw(case["report"])
    for case in vectors("reports", valid=False):
        with pytest.raises(VeilbandError, match="does not fit"):
            decode(PLANS[case["plan"]][0], [raw(case["report"])])


def test_sealing():
    def opened(case):
        envelope = Envelope(raw(case["ticket"]), raw(case["sealed"]))
        return unseal(envelope, raw(case["key"]), Direction[case["label"].upper()])

    for case in vectors("sealing"):
        sealed, message = raw(case["sealed"]), raw(case["message"])
        assert opened(case) == message
        assert (
            paper.seal(raw(case["ticket"]), raw(case["key"]), case["label"], message, sealed[:12]) == sealed
        )
    for case in vectors("sealing", valid=False):
        with pytest.raises(problems.Refused):
            opened(case)


def test_every_problem_is_documented_and_the_page_names_no_other():
    known = {one.name: one.status for one in vars(problems).values() if isinstance(one, problems.Problem)}
    document = json.loads((ROOT / "docs/openapi.json").read_text("utf-8"))
    examples = document["components"]["responses"]["Problem"]["content"][problems.MEDIA_TYPE]["examples"]
    assert {name: example["value"]["status"] for name, example in examples.items()} == known
    named = re.findall(r"`([a-z]+(?:-[a-z]+)+)`", PAGE.partition("## Problems")[2].partition("\n## ")[0])
    assert named and set(named) <= set(known)
