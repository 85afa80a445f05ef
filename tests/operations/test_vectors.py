"""The test vectors, held against both Veilband and the device that was written from the specification."""

import json
import re
from fractions import Fraction

import numpy as np
import pytest

from tests.helpers import ROOT
from tests.operations import paper_device as paper
from veilband import Tally, VeilbandError
from veilband.privacy.plan import Plan
from veilband.privacy.projection import Projection
from veilband.privacy.reports import decode
from veilband.privacy.subset import Subset
from veilband.protocol import problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Envelope, Offer, Standing, StudyStanding
from veilband.protocol.sealing import Direction, unseal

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
        assert Invitation.decode(case["text"]) == Invitation(url, role, code, pin)
        assert Invitation(url, role, code, pin).encode() == "".join(case["text"].split())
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
            codes, sizes = np.array(ours.study.codes(values)), np.array(ours.study.sizes)
            for number, cell in enumerate(cells):
                group = list(ours.questions[number].attributes)
                assert np.ravel_multi_index(codes[group], sizes[group]) == theirs.cell(number, values) == cell
    for case in vectors("plans", valid=False):
        for read in both_plans(case):
            with pytest.raises((paper.Rejected, VeilbandError)):
                read()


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


def test_the_page_lists_every_problem():
    listed = re.findall(r"^\| `([a-z-]+)` \| (\d{3}) \| (yes|no) \|", PAGE, re.MULTILINE)
    known = [one for one in vars(problems).values() if isinstance(one, problems.Problem)]
    assert sorted(listed) == sorted(
        (one.name, str(one.status), "yes" if one.retry else "no") for one in known
    )
