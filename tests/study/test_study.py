import json
import re
from datetime import date, timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from veilband import Study, VeilbandError
from veilband.study import Rounds

STORED = Path(__file__).with_name("format-1.toml")
TEXT = STORED.read_text(encoding="utf-8")
STUDY = Study.load(STORED)


def load(tmp_path, content):
    path = tmp_path / "study.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Study.load(path)


def test_a_stored_study_opens_whole():
    assert STUDY.to_document() == {
        "name": "walking",
        "epsilon": 3.0,
        "mechanism": "projection",
        "rows": 5000,
        "seed": "spring",
        "expected_users": 9000,
        "levels": ["1/3", "1/2", "4/5", "1"],
        "crosstabs": [["steps", "sex"]],
        "rounds": {
            "every": "week",
            "start": "2027-02-01",
            "end": "2027-04-01",
            "per_device": 2,
            "grace_days": 3,
        },
        "attributes": [
            {"name": "steps", "column": "Daily Steps", "required": False, "edges": [4000, 8000.5]},
            {"name": "sex", "column": "sex", "required": True, "categories": ["Female", "male", "NA"]},
            {"name": "smokes", "column": "smokes", "required": False, "categories": [0, 1]},
        ],
    }
    assert STUDY.attributes[0].categories == ("<4000", "4000 to <8000.5", ">=8000.5", "missing")
    assert Study.from_document(STUDY.to_document()) == STUDY


def test_a_file_saved_on_windows_is_the_same_study(tmp_path):
    assert load(tmp_path, "\ufeff" + TEXT.replace("\n", "\r\n")) == STUDY


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epsilon =", "epsilom =", "unknown key 'epsilom'. Did you mean 'epsilon'?"),
        ("edges =", "edge =", "attribute 'steps' has an unknown key 'edge'. Did you mean 'edges'?"),
        ("grace_days = 3", "levels = [1]", "Move it above the first [section]"),
        ("epsilon = 3", "", "lacks the key 'epsilon'"),
        ("epsilon = 3", 'epsilon = "3"', "epsilon must be a finite number"),
        ("epsilon = 3", "epsilon = true", "epsilon must be a finite number"),
        ("epsilon = 3", "epsilon = 0.009", "from 0.01 to 20"),
        ("epsilon = 3", "epsilon = = 3", "line 3"),
        ('"projection"', '"subset"', "rows is only for"),
        ('"projection"', '"projecton"', "Did you mean 'projection'?"),
        ("0.8", "0.2", "from 1/3"),
        ("0.8", "1.5", "a level must be"),
        ("0.8", '"1/0"', "a level must be"),
        ("0.8", '"1e999999999"', "a level must be"),
        ("0.8", "0.5", "the level 1/2 appears twice"),
        ('["steps", "sex"]', '["steps", "sexx"]', "Did you mean 'sex'?"),
        ('["steps", "sex"]', '["steps", "steps"]', "appears twice"),
        ('["steps", "sex"]', '["steps", "sex"], ["sex", "steps"]', "appears twice"),
        ('["steps", "sex"]', '"steps", "sex"', "cross-tab 1 must be a list"),
        ("4000, 8000.5", "4000, 4000", "must rise"),
        ("4000, 8000.5", "4000, nan", "finite"),
        ("4000, 8000.5", "", "entries in edges"),
        ('"male"', '" FEMALE"', "'female' appears twice"),
        ('"male"', "1.5", "text or a whole number"),
        ('"male"', '"a\\u001b[2Jb"', "control characters"),
        ("[0, 1]", '["Missing", "x"]', "by itself"),
        ("[0, 1]", "[0, 1]\nedges = [1]", "exactly one"),
        ('name = "smokes"', 'name = "SEX"', "'sex' appears twice"),
        ("required = true", 'required = "yes"', "true or false"),
        ("2027-04-01", "2027-01-01", "on or after the start"),
        ("2027-04-01", '"01/04/2027"', "a date such as"),
        ("2027-04-01", "2199-01-01", "the number of rounds"),
        ("per_device = 2", "per_device = 0", "per_device"),
    ],
)
def test_a_wrong_study_names_its_file_and_fault(tmp_path, old, new, message):
    assert old in TEXT
    with pytest.raises(VeilbandError, match=f"study.toml: .*{re.escape(message)}"):
        load(tmp_path, TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [(TEXT.encode("utf-16"), "UTF-8"), ("a = " + "[" * 5000, "nested"), ("#" * 5_000_000, "4 MB")],
    ids=["encoding", "nesting", "size"],
)
def test_a_file_that_is_no_study_is_refused(tmp_path, content, message):
    with pytest.raises(VeilbandError, match=message):
        load(tmp_path, content)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(VeilbandError, match=r"nowhere\.toml: No such file"):
        Study.load(tmp_path / "nowhere.toml")


@pytest.mark.parametrize(
    ("within", "past"),
    [
        ({"sizes": [2] * 64}, {"sizes": [2] * 65}),
        ({"sizes": [1024]}, {"sizes": [1025]}),
        ({"sizes": [2]}, {"sizes": [1]}),
        ({"sizes": [64, 64], "crosstabs": [["a0", "a1"]]}, {"sizes": [64, 65], "crosstabs": [["a0", "a1"]]}),
        ({"levels": [f"{n}/99" for n in range(69, 100)]}, {"levels": [f"{n}/99" for n in range(68, 100)]}),
    ],
)
def test_limits_are_exact(within, past):
    make_study(**within)
    with pytest.raises(VeilbandError):
        make_study(**past)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


@given(st.data())
def test_any_document_is_a_study_or_a_clear_error(data):
    document = STUDY.to_document()
    table = data.draw(st.sampled_from([document, document["rounds"], *document["attributes"]]))
    table[data.draw(st.sampled_from(sorted(table)))] = data.draw(JSON)
    try:
        study = Study.from_document(document)
    except VeilbandError:
        return
    assert Study.from_document(study.to_document()) == study


def test_default_levels_are_the_strictest_and_the_twentieths_above_it():
    assert make_study([2] * 6).levels == (Fraction(1, 6), *(Fraction(n, 20) for n in range(4, 21)))
    assert make_study([2] * 2).levels == tuple(Fraction(n, 20) for n in range(10, 21))
    assert make_study([2]).levels == (1,)


@pytest.mark.parametrize(
    ("weight", "level"),
    [
        (1 / 3, 0),
        ("1/3", 0),
        (0.4999, 0),
        (0.5 - 1e-10, 1),
        (Fraction(4, 5), 2),
        (np.float64(0.99), 2),
        (1, 3),
    ],
)
def test_a_weight_rounds_down_to_a_level(weight, level):
    assert STUDY.level_for(weight) == level


@pytest.mark.parametrize("weight", [0.33, 0, -1, 1.001, float("nan"), float("inf"), None, True, "half", [1]])
def test_a_weight_out_of_range_is_refused(weight):
    with pytest.raises(VeilbandError, match="from 1/3"):
        STUDY.level_for(weight)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ({"sex": " fEMALE "}, (3, 0, 2)),
        ({"sex": "na", "steps": "NA", "smokes": float("nan")}, (3, 2, 2)),
        ({"Sex": "male", "steps": 4000, "smokes": 1.0}, (1, 1, 1)),
        ({"sex": "male", "steps": "3999.9", "smokes": False}, (0, 1, 0)),
        ({"sex": "male", "steps": np.float32(8000.5), "smokes": np.int8(1)}, (2, 1, 1)),
    ],
)
def test_values_become_codes(values, codes):
    assert STUDY.codes(values) == codes


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "'sex' is required"),
        ({"sex": "other"}, "one of 'Female', 'male', 'NA'"),
        ({"sex": "male", "step": 1}, "Did you mean 'steps'"),
        ({"sex": "male", "steps": "8,2,0"}, "a finite number"),
        ({"sex": "male", "steps": float("inf")}, "a finite number"),
        ({"sex": "male", "steps": True}, "a finite number"),
        ({"sex": "male", "smokes": 0.5}, "fits no category"),
        ({"sex": "male", "SEX": "male"}, "twice"),
        ([1, 2], "by attribute name"),
    ],
)
def test_a_value_outside_the_study_is_an_error(values, message):
    with pytest.raises(VeilbandError, match=message):
        STUDY.codes(values)


@given(
    st.sampled_from(["day", "week", "month"]),
    st.dates(date(2023, 1, 1), date(2029, 1, 1)),
    st.integers(0, 400),
)
def test_rounds_tile_the_study(every, start, length):
    rounds = Rounds(every, start, start + timedelta(length))
    day = start
    for number in range(rounds.count):
        assert rounds.first_day(number) == day
        assert every != "month" or number == 0 or day.day == 1
        assert rounds.containing(day) == rounds.containing(rounds.last_day(number)) == number
        day = rounds.last_day(number) + timedelta(1)
    assert day == rounds.end + timedelta(1)
    assert rounds.containing(day) is rounds.containing(start - timedelta(1)) is None


def test_a_study_made_in_python_takes_numpy_numbers_and_arrays():
    def made(number, numbers):
        attributes = [
            {"name": "steps", "edges": numbers([0.7, 5000]), "mean_range": numbers([0, 9000])},
            {"name": "sex", "categories": numbers(["f", "m"]), "required": number(True)},
            {"name": "mood", "categories": [number(1), number(2)], "priority": number(4)},
        ]
        keys = {"epsilon": number(0.7), "levels": numbers([0.35, 1]), "expected_users": number(500)}
        return Study.from_document({"name": "made", "attributes": attributes} | keys)

    def narrow(values):
        array = np.array(values)
        return array.astype(np.float32) if array.dtype.kind == "f" else array

    plain = json.dumps(made(lambda value: value, list).to_document())
    for numbers in (np.array, narrow, pd.Series, lambda values: pd.Series(narrow(values))):
        assert json.dumps(made(lambda value: narrow(value)[()], numbers).to_document()) == plain
    with pytest.raises(VeilbandError, match="must be a finite number"):
        made(lambda value: value, list).changed(epsilon=np.True_)
