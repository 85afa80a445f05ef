import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import pytest

import veilband as vb
from tests.helpers import ROOT
from tests.results.answers import period, result_of, study_of

STUDY = study_of()
KEYS = ["attribute", "category", "estimate", "low", "high", "unbiased"]


def test_rows_hold_the_single_attributes_in_the_studys_order():
    rows = result_of(STUDY).rows()
    assert all(list(row) == KEYS for row in rows)
    assert [(row["attribute"], row["category"]) for row in rows] == [
        ("steps", "<5000"),
        ("steps", ">=5000"),
        ("steps", "missing"),
        ("gender", "female"),
        ("gender", "male"),
    ]
    assert list(rows[2].values())[2:] == pytest.approx([0.5, 0.49, 0.51, 0.5])


def test_a_querys_rows_carry_their_period_and_its_reports():
    result = result_of(STUDY, period(STUDY, "2027-03-01", 40), period(STUDY, "2027-03-08", 60), queried=True)
    assert [(row["period"], row["reports"]) for row in result.rows()[::5]] == [
        ("2027-03-01", 40),
        ("2027-03-08", 60),
    ]
    assert result.reports == 100
    assert [tuple(row.values()) for row in result.level_rows()] == [(0.5, 2, 25, 0.25), (1, 4, 75, 0.75)]


def test_truth_stands_beside_whole_populations_and_never_beside_a_group():
    result = replace(
        result_of(STUDY), truth=[[1 / 6, 1 / 3, 0.5], [0.9, 0.1], [1 / 6] * 6], caption="Simulated"
    )
    assert [row["truth"] for row in result.rows()] == [1 / 6, 1 / 3, 0.5, 0.9, 0.1]
    assert {row["truth"] for row in result.crosstab_rows()} == {1 / 6}
    assert not any("truth" in row for row in result.within_rows())
    for outlet in (str(result), result.to_html()):
        assert "hold the truth in 3 of 5" in outlet
        assert "Simulated" in outlet


def test_the_document_is_json_with_a_key_for_each_part():
    result = result_of(STUDY, period(STUDY, independence_p=0.5))
    document = json.loads(json.dumps(result.to_document(), allow_nan=False))
    assert (document["study"], document["reports"], document["estimates"]) == ("walk", 1000, result.rows())
    assert document["crosstabs"][1]["categories"] == ["<5000", "male"]
    assert document["within"][0]["given"] == {"gender": "female"}
    assert document["independence"][0] == {"attribute": "steps", "p_value": 0.5, "linked": False}


@pytest.mark.parametrize("named", [False, True])
def test_plain_tables_show_crosstabs_only_if_named(named):
    result = result_of(STUDY, crosstabs_named=named)
    assert len(list(csv.DictReader(io.StringIO(result.to_csv())))) == (11 if named else 5)
    assert ("<5000 × male" in str(result)) == named
    assert len(result.rows()) == 5


def test_the_terminal_shows_numbers_and_bars_to_scale():
    lines = str(result_of(STUDY, period(STUDY, margin=0.1))).splitlines()
    assert lines[6].split() == ["missing", "50.0%", "40.0–60.0", "█" * 16 + "▒" * 4 + "░" * 4]


def test_data_frames_hold_the_rows():
    result = result_of(STUDY, queried=True)
    assert result.to_pandas().to_dict("records") == result.to_polars().to_dicts() == result.rows()
    assert list(result.to_pandas("within")["among"]) == ["gender = female"] * 3
    assert result.to_polars("crosstabs").height == 6
    with pytest.raises(vb.VeilbandError, match="Did you mean 'levels'"):
        result.to_pandas("level")


@pytest.mark.parametrize("rows", [0, 1, 3000])
def test_every_outlet_takes_a_real_estimate(rows):
    table = {"steps": [100] * rows, "gender": ["male"] * rows}
    result = vb.estimate(STUDY, vb.randomize(STUDY, table))
    json.dumps(result.to_document(), allow_nan=False)
    assert result.to_polars().height == len(result.to_csv().splitlines()) - 1 == len(result.rows())
    assert len(result.rows()) in {0: [0], 1: [2, 3, 5], 3000: [5]}[rows], (
        "only what reports describe has rows"
    )
    for outlet in (str(result), result._repr_html_(), result.to_html()):
        assert ("no reports here yet" in outlet) == (rows == 0)
        assert ("data is too thin to read" in outlet) == (rows == 1)


def test_a_bare_install_has_rows_text_and_notebooks_and_is_told_of_extras():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow", "plotly", "jinja2", "starlette"]))
from tests.results.answers import result_of, study_of
from veilband import Analyst, VeilbandError
result = result_of(study_of())
assert result.rows() and str(result) and result.to_csv() and result._repr_html_()
for method in (result.to_pandas, result.to_polars, result.plot, result.to_html):
    try:
        method()
    except VeilbandError as error:
        print(str(error).split()[-1])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT, check=True
    )
    assert done.stdout.split() == ["'.[tables]'"] * 2 + ["'.[charts]'"] * 2
