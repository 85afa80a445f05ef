"""The keys of format version 2: groups, means, waves, wording, and amending them."""

import json
import re
import tomllib
from collections import Counter
from datetime import date
from fractions import Fraction

import pytest

from tests.released import released_python
from veilband import Study, VeilbandError
from veilband.privacy.plan import Plan
from veilband.stats.planner import plan_for
from veilband.study.amendment import Change, changes
from veilband.study.attribute import OFF_SCALE, SCALE

TEXT = '''
name = "walking"
epsilon = 4.0
lowest_weight = "1/3"
levels = [1]

[about]
title = "Walking and sleep"
purpose = """To learn whether
    coaching adds steps."""

[rounds]
every = "week"
start = 2027-03-01
end = 2027-05-31
waves = [0, 12]

[[groups]]
name = "arm"
column = "Arm"
categories = ["control", "coaching"]

[[groups]]
name = "age"
edges = [40, 65]

[[attributes]]
name = "steps"
label = "Daily steps"
unit = "steps"
edges = [4000, 8000]
mean_range = [0, 25000]
priority = 16

[[attributes]]
name = "sleep"
mean_range = [0, 720]
required = true
'''


def study(old="", new=""):
    assert old in TEXT
    return Study.from_document(tomllib.loads(TEXT.replace(old, new, 1)))


STUDY = study()


def test_the_keys_are_read_and_survive_a_plan():
    assert (STUDY.title, STUDY.about.purpose) == (
        "Walking and sleep",
        "To learn whether coaching adds steps.",
    )
    assert (STUDY.levels, STUDY.per_device, STUDY.targets, STUDY.means) == (
        (Fraction(1, 3), 1),
        2,
        ((0,),),
        (0, 1),
    )
    assert Plan.from_json(plan_for(STUDY).to_json()).study == STUDY


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1/3"', "0.001", "lowest_weight must be"),
        ("levels = [1]", "levels = [0.25]", "from 1/3 (lowest_weight"),
        ("title =", "titel =", "Did you mean 'title'"),
        ('"Walking and sleep"', '"a\\u202eb"', "about.title must be text without control"),
        ('"Walking and sleep"', f'"{"a" * 2001}"', "1 to 2,000 characters"),
        ("[0, 12]", "[12, 0]", "must rise"),
        ("[0, 12]", "[0, 1.5]", "whole number"),
        ("[0, 12]", "[0, 12]\nper_device = 1", "Remove per_device"),
        ('name = "arm"', 'name = "Steps"', "'steps' appears twice"),
        ('name = "arm"', 'name = "period"', "Rename it"),
        ('["control", "coaching"]', '["control"]', "categories in group 'arm' must be from 2"),
        ('["control", "coaching"]', str(list(range(86))), "at most 256, not 258"),
        ('column = "Arm"', "priority = 2", "group 'arm' has an unknown key 'priority'"),
        ("[0, 720]", "[720, 0]", "must rise"),
        ("[0, 720]", "[720]", "must be 2, not 1"),
        ("[0, 720]", "[0, 1e200]", "mean_range in attribute 'sleep' must be within"),
        ("[0, 720]", "[0, 720]\ncategories = [1, 2]", "have no mean"),
        ("priority = 16", "priority = 0", "priority in attribute 'steps' must be from"),
        ("levels = [1]", 'crosstabs = [["steps", "sleep"]]', "'sleep', which has only a mean"),
    ],
)
def test_a_wrong_key_is_named(old, new, message):
    with pytest.raises(VeilbandError, match=re.escape(message)):
        study(old, new)


def test_strata_number_the_combinations_of_groups():
    assert STUDY.strata == 6
    assert [STUDY.stratum(STUDY.stratum_categories(number)) for number in range(6)] == list(range(6))
    assert STUDY.stratum({"ARM": " Coaching", "age": 40}) == 4
    assert STUDY.strata_among({"age": ["<40", ">=65"], "arm": "coaching"}) == [3, 5]
    for values in {"arm": "placebo", "age": 1}, {"arm": "control"}, {"site": "a"}:
        with pytest.raises(VeilbandError):
            STUDY.stratum(values)


def test_a_means_value_is_clipped_to_its_range():
    assert STUDY.codes({"steps": 12500, "sleep": 9999}) == (2, 0, SCALE // 2, SCALE)
    assert STUDY.codes({"sleep": -1}) == (3, 0, OFF_SCALE, 0)


def test_a_required_value_that_is_absent_can_be_drawn():
    """A category goes undrawn, or takes half of the draws, with a chance below 1e-9."""
    attributes = [{"name": "x", "edges": [1, 2, 3], "required": True}, {"name": "y", "edges": [1]}]
    banded = Study.from_document({"name": "t", "epsilon": 1, "attributes": attributes})
    drawn = Counter(banded.codes({}, draw_absent=True) for _ in range(400))
    assert drawn.keys() == {(code, 2) for code in range(4)}
    assert max(drawn.values()) < 200
    assert banded.codes({"x": 2}, draw_absent=True) == (2, 2)


def test_waves_count_from_each_wearers_joining():
    rounds = STUDY.rounds
    own = rounds.of_wearer(date(2027, 3, 10))
    assert [(own.label(at), own.first_day(at), own.last_day(at)) for at in range(own.count)] == [
        ("week 0", date(2027, 3, 10), date(2027, 3, 16)),
        ("week 12", date(2027, 6, 2), date(2027, 6, 8)),
    ]
    assert [own.containing(date(2027, *day)) for day in ((3, 9), (3, 16), (3, 17), (6, 2))] == [
        None,
        0,
        None,
        1,
    ]
    assert (rounds.first_day(1), rounds.last_day(1)) == (date(2027, 5, 24), date(2027, 8, 29))
    assert rounds.of_wearer(date(2027, 1, 1)).first_day(0) == rounds.start
    monthly = study('"week"', '"month"').rounds.of_wearer(date(2027, 3, 31))
    assert (monthly.last_day(0), monthly.first_day(1)) == (date(2027, 4, 29), date(2028, 3, 31))


def test_wording_and_a_later_end_are_amendments():
    assert changes(STUDY, STUDY) == []
    assert changes(STUDY, study("2027-05-31", "2027-06-30")) == [
        Change("rounds.end", "2027-05-31", "2027-06-30")
    ]
    assert changes(STUDY, study('label = "Daily steps"')) == [
        Change("attributes.steps.label", "Daily steps", "")
    ]
    assert changes(STUDY, study("[about]", '[about]\ncontact = "x"')) == [Change("about.contact", "", "x")]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("4.0", "4.5", "epsilon"),
        ('"1/3"', '"1/4"', "lowest_weight"),
        ("levels = [1]", "levels = [0.5, 1]", "levels"),
        ("2027-05-31", "2027-05-30", "rounds.end"),
        ("2027-03-01", "2027-03-02", "rounds.start"),
        ("[0, 12]", "[0, 12, 24]", "rounds.waves"),
        ("4000", "4001", "attributes.steps.edges"),
        ("25000", "30000", "attributes.steps.mean_range"),
        ("priority = 16", "", "attributes.steps.priority"),
        ("required = true", "", "attributes.sleep.required"),
        ('name = "sleep"', 'name = "rest"', "attributes"),
        ('"control", "coaching"', '"coaching", "control"', "groups.arm.categories"),
    ],
)
def test_anything_else_is_refused_by_its_key(old, new, key):
    with pytest.raises(VeilbandError, match=f"^{key} can"):
        changes(STUDY, study(old, new))


def test_the_first_release_reads_a_plan_without_new_keys_and_asks_for_an_upgrade_otherwise():
    plain = Study.from_document({"name": "t", "epsilon": 4, "attributes": [{"name": "x", "edges": [1, 2]}]})
    program = """
import json, sys
from veilband import VeilbandError
from veilband.privacy.plan import Plan
from veilband.stats.planner import plan_for
print(plan_for(Plan.from_json(sys.argv[1]).study).to_json().decode())
for content in sys.argv[2:]:
    try:
        Plan.from_json(content)
    except VeilbandError as error:
        print(error)
"""
    plans = [
        plan_for(each).to_json().decode() for each in (plain, STUDY, plain.changed(about={"title": "T"}))
    ]
    same, *refusals = released_python(program, *plans).splitlines()
    assert same == plans[0]
    assert [json.loads(each)["version"] for each in plans] == [1, 2, 2]
    assert [bool(re.search("newer Veilband|Upgrade Veilband", each)) for each in refusals] == [True, True]
