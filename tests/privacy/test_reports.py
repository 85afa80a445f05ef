"""The encoding of reports, plans and tallies."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from veilband.errors import ReportError, StudyError
from veilband.privacy.entropy import Noise
from veilband.privacy.plan import Plan, Question
from veilband.privacy.randomize import randomize_codes, randomize_one
from veilband.privacy.reports import decode, rows_by_number, sift
from veilband.stats.tally import Tally

# One question of each spelling: a single cell, a list, a mask with spare bits, and a group.
SHAPES = [((0,), 1), ((0,), 3), ((1,), 33), ((1, 0), 2)]
SUBSET = Plan(
    make_study((7, 70), levels=[1]),
    tuple(Question(level, group, size, 1024) for level in (0, 1) for group, size in SHAPES),
)
PROJECTION = Plan(make_study((300,), mechanism="projection"), (Question(0, (0,), 1000, 4096),))
PLANS = pytest.mark.parametrize("plan", [SUBSET, PROJECTION], ids=["subset", "projection"])


def draw(plan, rows):
    rng = np.random.default_rng(rows)
    codes = [rng.integers(0, size, rows, np.uint16) for size in plan.study.sizes]
    levels = rng.integers(0, len(plan.study.levels), rows, np.uint8)
    return levels, randomize_codes(plan, levels, codes, Noise.fresh())


def report(question, *members):
    return (
        np.array([question, *members], "<u2")
        .tobytes()
        .ljust(SUBSET.report_length, b"\0")[: SUBSET.report_length]
    )


@PLANS
@pytest.mark.parametrize("rows", [0, 1, 1000, 40_000])
def test_reports_have_one_length_and_come_back_in_order(plan, rows):
    levels, reports = draw(plan, rows)
    encoded = list(reports)
    assert len(encoded) == len(reports) == rows
    assert {len(each) for each in encoded} <= {plan.report_length}
    assert [plan.questions[number].level for number in reports.questions] == levels.tolist()
    assert list(decode(plan, encoded)) == encoded
    assert (
        Tally.of(decode(plan, encoded)) == Tally.of(reports) == pickle.loads(pickle.dumps(Tally.of(reports)))
    )


@pytest.mark.parametrize("sizes", [(3, 5, 2), (300, 13), (2, 1024)])
def test_each_answer_belongs_to_its_own_row(sizes):
    """At ε = 20, and with this fixed key, no row is replaced by a decoy."""
    study = make_study(sizes, epsilon=20, levels=[1])
    group = tuple(reversed(range(len(sizes))))
    plan = Plan(study, tuple(Question(level, group, 1, 2048) for level in (0, 0, 1, 1)))
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, size, 300).astype(np.min_scalar_type(size - 1)) for size in sizes]
    reports = randomize_codes(plan, np.ones(300, np.uint8), codes, Noise(bytes(32)))
    expected = np.ravel_multi_index(codes[::-1], sizes[::-1])
    assert reports.encoded().view("<u2")[:, 1].tolist() == expected.tolist()


@PLANS
def test_tallies_add(plan):
    encoded = list(draw(plan, 500)[1])
    parts = [Tally.of(decode(plan, encoded[start : start + 7])) for start in range(0, 500, 7)]
    assert sum(parts) == Tally.of(decode(plan, encoded)) != parts[0]
    assert sum(parts).reports == 500


def test_tallies_of_different_plans_do_not_add():
    with pytest.raises(ReportError, match="different plans"):
        Tally(SUBSET) + Tally(PROJECTION)


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        report(0, 1)[:-1],
        report(0, 1) + b"\0",
        report(8, 1),
        report(0, 7),
        report(0, 65535),
        report(0, 1, 1),
        report(1, 2, 1, 3),
        report(1, 1, 1, 3),
        report(2, 0xFFFF, 0xFFFF),
        report(2, 0xFFFF, 0xFFFF, 3),
        report(2, 0xFFFF, 0xFFFF, 0, 0, 0x40),
    ],
    ids=[
        "empty", "short", "long", "no such question", "no such cell", "minus one", "data in the padding",
        "out of order", "a member twice", "too few bits", "too many bits", "a spare bit",
    ],
)  # fmt: skip
def test_a_report_that_no_device_could_send_is_refused(bad):
    good = [report(0, 6), report(1, 1, 2, 3), report(2, 0xFFFF, 0xFFFF, 0, 0, 0x20)]
    reports, fits = sift(SUBSET, [good[0], bad, *good[1:]])
    assert fits.tolist() == [True, False, True, True]
    assert list(reports) == good
    with pytest.raises(ReportError, match="Report 2 "):
        decode(SUBSET, [good[0], bad])


def test_a_projection_row_past_the_matrix_is_refused():
    encoded = [b"\0\0" + number.to_bytes(4, "little") for number in (1999, 2000)]
    assert sift(PROJECTION, encoded)[1].tolist() == [True, False]


@PLANS
@given(data=st.data())
def test_no_bytes_count_for_more_than_one_report(plan, data):
    changed = bytearray(
        randomize_codes(
            plan, np.zeros(1, np.uint8), [np.zeros(1, np.uint8)] * len(plan.study.sizes), Noise(bytes(32))
        ).encoded()
    )
    for place, byte in data.draw(
        st.dictionaries(st.integers(0, len(changed) - 1), st.integers(0, 255))
    ).items():
        changed[place] = byte
    encoded = [bytes(changed), data.draw(st.binary(max_size=20))]
    reports, fits = sift(plan, encoded)
    assert list(reports) == [each for each, fit in zip(encoded, fits, strict=True) if fit]
    for counts in Tally.of(reports).counts.values():
        assert 0 <= counts.min() <= counts.max() == counts[-1]


@given(st.lists(st.sampled_from([0, 1, 5, 8191]), max_size=40))
def test_rows_are_grouped_by_question(questions):
    groups = {number: rows.tolist() for number, rows in rows_by_number(np.array(questions, np.uint16))}
    assert groups == {q: [row for row, other in enumerate(questions) if other == q] for q in set(questions)}


def test_many_rows_are_grouped_by_a_high_question():
    questions = np.zeros(2**21 + 1, np.uint16)
    questions[[3, 2**20, -1]] = 8191
    groups = dict(rows_by_number(questions))
    assert groups[8191].tolist() == [3, 2**20, 2**21]
    assert np.array_equal(groups[0], np.flatnonzero(questions == 0))


@PLANS
def test_one_device_makes_a_valid_report(plan):
    assert len(decode(plan, [randomize_one(plan, 0, [size - 1 for size in plan.study.sizes])])) == 1


@PLANS
def test_a_plan_survives_storage(plan):
    assert Plan.from_json(plan.to_json()) == plan


@pytest.mark.parametrize(
    "change",
    [
        {"level": 2}, {"level": -1}, {"attributes": []}, {"attributes": [0, 0]}, {"attributes": [2]},
        {"attributes": [-1]}, {"size": 0}, {"size": 7}, {"share": 0}, {"share": 1025}, {"threshold": 1},
    ],
)  # fmt: skip
def test_a_plan_that_does_not_fit_is_refused(change):
    stored = json.loads(SUBSET.to_json())
    stored["questions"][0] |= change
    with pytest.raises(StudyError):
        Plan.from_json(json.dumps(stored))


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b"[" * 100_000, SUBSET.to_json().replace(b":1,", b":3,", 1)]
)
def test_an_unreadable_or_newer_plan_is_refused(content):
    with pytest.raises(StudyError, match="Veilband"):
        Plan.from_json(content)
