import csv
import io
import json
from datetime import date, datetime

import lxml.html
import pytest

from tests.helpers import run
from tests.results.answers import AWKWARD, study_of
from veilband import VeilbandError
from veilband.analyst.arguments import crosstab_names

KIND = "<i>kind</i>"


def test_a_query_estimates_everything_through_the_real_services(analyst):
    result = analyst.query()
    rows = result.rows()
    assert [row["category"] for row in rows] == ["<5000", ">=5000", "missing", *AWKWARD]
    assert {(row["period"], row["reports"]) for row in rows} == {("all", 120)}
    assert [row["estimate"] for row in rows[:3]] == pytest.approx([0.25, 0.75, 0], abs=0.1)
    assert [row["reports"] for row in result.level_rows()] == [30, 90]
    assert len(result.crosstab_rows()) == 21
    assert "steps" in next(each for each in result.findings() if each.kind == "linked").attributes


@pytest.mark.parametrize(
    ("options", "periods"),
    [
        ({"by": "round", "end": "2027-03-22"}, {"03-01": 20, "03-08": 40, "03-15": 60}),
        ({"by": "Month"}, {"03-01": 120}),
        ({"start": date(2027, 3, 10)}, {"all": 100}),
        ({"start": "2027-01-01", "end": datetime.fromisoformat("2027-03-07T23:00")}, {"all": 20}),
    ],
)
def test_dates_and_groupings_choose_the_rounds(analyst, options, periods):
    rows = analyst.query("Steps", **options).rows()
    assert {row["attribute"] for row in rows} == {"steps"}
    assert {row["period"].removeprefix("2027-"): row["reports"] for row in rows} == periods


def test_confidence_and_independence_reach_the_collector(analyst):
    usual, loose = (analyst.query("steps", confidence=level).rows()[0] for level in (0.95, 0.5))
    assert usual["low"] < loose["low"] < loose["high"] < usual["high"]
    assert "may be wrong" in analyst.query("steps", assume_independent=True).findings()[-1].text


@pytest.mark.parametrize(
    "crosstabs",
    ["steps,a, b", ["A, b,steps"], ["steps", "a, b"], [("a, b", "steps")], iter([["steps", "a, b"]])],
)
def test_a_crosstab_is_named_in_any_natural_way_though_names_hold_commas(crosstabs):
    found = crosstab_names(study_of(name="a, b"), crosstabs)
    assert [sorted(names) for names in found] == [["a, b", "steps"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attributes": ["stepz"]}, "Did you mean 'steps'"),
        ({"attributes": 3}, "no attribute '3'"),
        ({"crosstabs": [["steps"]]}, "no cross-tab of 'steps'. Choose from"),
        ({"by": "weekly"}, "Did you mean 'week'"),
        ({"by": "day"}, "cannot be grouped by 'day'"),
        ({"start": "03/01/2027"}, "The start '03/01/2027' is not a date"),
        ({"end": "2027-02-30"}, "The end '2027-02-30' is not a date"),
        ({"start": "2027-03-09", "end": "2027-03-02"}, "Swap the dates"),
        ({"start": "2028-01-01"}, "runs from 2027-03-01 to 2027-04-11"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"confidence": float("nan")}, "between 0 and 1"),
        ({"confidence": "high"}, "confidence cannot be 'high'. Give a number"),
        ({"assume_independent": "no"}, "True or False"),
    ],
)
def test_a_wrong_query_says_what_to_do(analyst, options, message):
    with pytest.raises(VeilbandError, match=message):
        analyst.query(**options)


def test_the_command_prints_json_and_writes_the_report(analyst, tmp_path):
    done = run("analyst", "query", "--home", analyst.home, "--format", "json", "--html", tmp_path / "r.html")
    document = json.loads(done.stdout)
    assert (document["study"], document["reports"]) == ("walk", 120)
    assert document["estimates"] == analyst.query().rows()
    assert "seems linked" in done.stderr
    assert set(AWKWARD) <= set(lxml.html.parse(tmp_path / "r.html").xpath("//td/text()"))


def test_the_command_prints_named_crosstabs_as_a_table_and_as_csv(analyst):
    asking = ("analyst", "query", "--home", analyst.home, "--attribute", KIND, "--crosstab", f"steps,{KIND}")
    table = run(*asking).stdout
    assert all(f"\n  {name} " in table and f"missing × {name}" in table for name in AWKWARD)
    rows = list(csv.DictReader(io.StringIO(run(*asking, "--format", "csv", "--end", "2027-03-01").stdout)))
    assert (len(rows), rows[1]["category"], rows[1]["reports"]) == (7 + 21, "'=1+1", "20")


def test_a_report_that_cannot_be_written_is_refused_before_the_query(analyst, tmp_path):
    done = run("analyst", "query", "--home", analyst.home, "--html", tmp_path / "no" / "r.html", status=2)
    assert "does not exist" in done.stderr
    assert not done.stdout
