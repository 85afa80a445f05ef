import re
import tomllib
from datetime import date

import numpy as np
import pytest

import veilband as vb
from tests.helpers import run
from veilband.errors import DataError
from veilband.sources.tables.counts import count_table
from veilband.sources.tables.draft import draft_study
from veilband.study.templates import template_text

TODAY = date(2027, 3, 1)
TOPICS = {"activity": "steps", "sleep": "sleep_minutes", "heart": "resting_heart_rate"}


def load(text):
    return vb.Study.from_document(tomllib.loads(text))


@pytest.mark.parametrize("topic", TOPICS)
def test_a_template_works_as_it_is(topic):
    study = load(template_text(topic, TODAY))
    assert (study.name, study.attributes[0].name, study.rounds) == (topic, TOPICS[topic], None)
    assert study.epsilon * study.per_device <= 8 and len(study.levels) == 3
    assert not any(attribute.required for attribute in study.attributes)
    table = {
        each.name: np.resize(np.array(each.choices or (0, *each.edges)), study.expected_users)
        for each in study.attributes
    }
    # Widths hardly vary with the noise: the widest is near 0.08, with a standard deviation under 0.001.
    rows = vb.estimate(study, vb.randomize(study, table, weights=0.5)).rows()
    assert max(row["high"] - row["low"] for row in rows) < 0.12


@pytest.mark.parametrize("topic", TOPICS)
def test_every_commented_setting_is_valid(topic):
    study = load(re.sub(r"(?m)^# (?=\w+ = |\[)", "", template_text(topic, TODAY)))
    assert (study.rounds.start, study.rounds.waves, len(study.crosstabs)) == (TODAY, (0, 12), 1)
    assert study.groups and study.means and study.about.purpose and study.attributes[0].priority > 1


@pytest.mark.parametrize("columns", [1, 2, 7])
def test_a_draft_offers_three_levels(columns):
    study = load(draft_study({f"answer {at}": [0, 1] * 9 for at in range(columns)}, TODAY).text)
    assert list(map(str, study.levels)) == [f"1/{max(columns, 2)}", "3/4", "1"]


def test_a_draft_takes_each_kind_of_column():
    table = {
        "participant_id": [1, 2, 3] * 40,
        "day": ["2027-03-01", "2027-03-02"] * 60,
        "steps": [str(100 * step + 7) for step in range(119)] + ["NA"],
        "pulse": [f"{60 + step % 20},5" for step in range(120)],
        'a "b" \\ $c': ["Female", " male", "FEMALE", None] * 30,
        "smokes": [0.0, 1.0, np.nan] * 40,
        "floors": [0] * 110 + list(range(100, 110)),
        "remark": [f"text {step}" for step in range(120)],
        "line\nbreak": [0, 1] * 60,
        "blank": [None] * 120,
    }
    draft = draft_study(table, TODAY)
    study = load(draft.text)
    assert {
        each.name: each.edges or tuple(map(str.lower, each.categories[:-1])) for each in study.attributes
    } == {
        "steps": (3000, 5900, 8900),
        "pulse": (65, 70, 75),
        'a "b" \\ $c': ("female", "male"),
        "smokes": ("0", "1"),
        "floors": (100,),
    }
    assert (draft.attributes, draft.left_out, draft.text.count("# Left out")) == (5, 5, 5)
    assert count_table(study, table).attributes[2] == [60, 30, 30]


def test_a_draft_leaves_out_identifiers_by_their_names_and_by_their_numbers():
    random = np.random.default_rng(1)
    names = ["SEQN", "USUBJID", "Patient No.", "record_id", "Unnamed: 0", "MRN", "eid"]
    table = {name: np.arange(400) // 4 for name in names} | {
        "barcode": random.choice(np.arange(93_703, 102_956), 400, replace=False),
        "mobile": random.choice([7_700_900_001, 7_700_900_002], 400),
        "steps": random.integers(0, 20_000, 400),
        "lipid": random.random(400),
        "covid": random.integers(0, 2, 400),
    }
    assert [each.name for each in load(draft_study(table, TODAY).text).attributes] == [
        "steps",
        "lipid",
        "covid",
    ]


def test_a_draft_suggests_groups_and_makes_none_itself():
    table = {"Study arm": ["a", "b"] * 9, "sex": [1, 2] * 9, "hiv": [0, 1] * 9, "age": [*range(20, 92, 4)]}
    draft = draft_study(table, TODAY)
    assert draft.groups == ("Study arm", "sex")
    assert len(load(draft.text).attributes) == 4
    assert load(draft.text.replace("].\n[[attributes]]", "].\n[[groups]]")).strata == 4


def test_a_draft_finds_a_category_that_first_appears_late():
    study = load(draft_study({"arm": ["a"] * 50_000 + ["b"]}, TODAY).text)
    assert study.attributes[0].choices == ("a", "b")


def test_a_table_with_nothing_to_ask():
    with pytest.raises(DataError, match="Start from a template"):
        draft_study({"id": [1, 2, 3]}, TODAY)


def test_new_writes_a_study_and_never_overwrites(tmp_path):
    cost = re.search(r"needs ([\d,]+) people if one in ten .* ([\d,]+) if", run("new", cwd=tmp_path).stderr)
    assert int(cost[1].replace(",", "")) > int(cost[2].replace(",", "")) > 1000
    assert "already exists" in run("new", "--template", "sleep", cwd=tmp_path, status=1).stderr
    assert vb.Study.load(tmp_path / "study.toml").name == "activity"


def test_a_draft_warns_of_leaks_and_fits_its_table(tmp_path):
    (tmp_path / "cohort.csv").write_text("Cohort;;\n\nId;sex;pulse\n1;=1+1;61,5\n2;m;70\n3;m;82,5\n")
    assert "leak" in run("new", "--from", "cohort.csv", cwd=tmp_path).stderr
    assert "leak" in (tmp_path / "study.toml").read_text()
    lines = run("preview", "study.toml", "cohort.csv", "--format", "csv", cwd=tmp_path).stdout.splitlines()
    assert lines[:3] == ["attribute,category,count", "sex,'=1+1,1", "sex,m,2"]
