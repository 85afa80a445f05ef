"""What every outlet must say alike, on real estimates."""

import csv
import io
import json
from dataclasses import replace
from datetime import date
from html import unescape

import lxml.html
import msgspec
import pytest

import veilband as vb
from tests.helpers import make_study
from tests.results.answers import TRIAL, arm_tally, period, queried, result_of, study_of, tally_of
from veilband.results.method import method

WEEKLY = study_of(rounds={"every": "week", "start": "2027-03-01", "end": "2027-08-22"})


def week(people=2000, weight=1):
    return tally_of(WEEKLY, weight, steps=[100, 9000] * (people // 2), gender=["male"] * people)


def read(result):
    """The words of each outlet but the CSV, which has only rows."""
    report = lxml.html.fromstring(result.to_html()).find(".//body")
    for script in report.xpath("//script"):
        script.drop_tree()
    document = json.dumps(result.to_document(), allow_nan=False, ensure_ascii=False)
    return [str(result), unescape(result._repr_html_()), report.text_content(), document]


def csv_rows(result):
    return list(csv.DictReader(io.StringIO(result.to_csv())))


def changed(result, **keys):
    """A result of one period, with other values in its estimates."""
    (only,) = result.answer.periods
    return result.only(
        msgspec.structs.replace(only, estimates=msgspec.structs.replace(only.estimates, **keys))
    )


def test_a_period_without_reports_has_no_row_and_no_date_in_the_header():
    result = queried(WEEKLY, {1: week(), 3: week()}, by="round")
    parts = [result.rows(), result.crosstab_rows(), result.within_rows(), result.independence_rows()]
    for rows in (*parts, csv_rows(result)):
        assert {row["period"] for row in rows} == {"2027-03-08", "2027-03-22"}
    terminal, notebook, report, document = read(result)
    assert not any(
        "2027-03-15" in text or "2027-04" in text for text in (terminal, notebook, report, document)
    )
    assert all("4,000 reports · 2027-03-08 to 2027-03-28" in text for text in (terminal, notebook, report))
    assert "4,000 reports in 2 periods" in report


def test_an_attribute_that_no_report_describes_has_no_number():
    study = make_study((5,) * 8, epsilon=1)
    result = vb.estimate(study, vb.randomize(study, {f"a{at}": [0] for at in range(8)}))
    (described,) = {row["attribute"] for row in (*result.rows(), *csv_rows(result))}
    assert len(result.findings()[0].attributes) == 7
    assert described not in result.findings()[0].attributes
    assert all("No report describes 'a" in text for text in read(result))
    assert len(result.plot().layout.annotations) == 1
    with pytest.raises(vb.VeilbandError, match="No report describes this yet"):
        result.plot(result.findings()[0].attributes[0])


def test_thin_shares_within_a_group_get_the_warning():
    result = vb.estimate(WEEKLY, week(20_000))
    assert max(row["high"] - row["low"] for row in result.within_rows()) > 0.9
    (finding,) = result.findings()
    assert finding.kind == "thin"
    assert "steps among gender = female" in finding.text
    assert all(finding.text in text for text in read(result))
    assert "steps among gender = female · Too thin to read" in read(result)[2]


def test_implausible_reports_are_named_and_a_link_does_not_reassure_beside_them():
    study = study_of()
    result = changed(result_of(study, period(study, independence_p=1e-9)), implausible_levels=(0,))
    assert [finding.kind for finding in result.findings()] == ["implausible", "linked"]
    for text in read(result):
        assert "reports at ε = 2 are implausible" in text
        assert "allow for this" not in text
    assert "ε = 2 were implausible" in method(result)
    assert "Some reports are implausible" in result.plot().layout.annotations[0].text


def test_waiting_reports_are_counted_and_explained_everywhere():
    result = queried(WEEKLY, {0: week()}, waiting={0: 7, 1: 3}, by="round")
    assert (result.reports, result.waiting, result.to_document()["waiting"]) == (2010, 10, 10)
    assert {(row["reports"], row["waiting"]) for row in csv_rows(result)} == {("2007", "7")}
    assert all("not yet in the estimates: 10 of 2,010" in text for text in read(result))
    assert "from 2,000 reports" in method(result)

    early = queried(WEEKLY, {}, waiting={0: 3})
    assert (early.reports, early.rows()) == (3, [])
    assert all("all the reports are still waiting" in text for text in read(early))


@pytest.mark.parametrize(
    ("rounds", "by", "said"), [((0, 1), "all", True), ((0,), "all", False), ((0, 1), "round", False)]
)
def test_a_pooled_result_says_how_it_weighs_rounds(rounds, by, said):
    result = queried(WEEKLY, dict.fromkeys(rounds, week()), by=by)
    assert {"weighs them by their reports" in text for text in read(result)} == {said}


def test_a_range_of_dates_says_which_days_it_really_covers():
    result = queried(WEEKLY, dict.fromkeys(range(3), week()), start=date(2027, 3, 7), end=date(2027, 3, 8))
    assert all("these dates cover 2027-03-01 to 2027-03-14" in text for text in read(result))
    assert {(row["first_day"], row["last_day"]) for row in csv_rows(result)} == {("2027-03-01", "2027-03-14")}


def test_a_month_is_called_by_its_name():
    result = queried(WEEKLY, {0: week(), 5: week()}, by="month")
    assert "steps · April 2027: 2,000 reports" in str(result)
    assert result.plot("steps").layout.xaxis.ticktext == ("March<br>2027", "April<br>2027")


def test_a_mean_stands_beside_the_bands_under_the_studys_own_words():
    result = vb.estimate(TRIAL, arm_tally(TRIAL, "control", 0.5))
    (row,) = result.mean_rows()
    assert (row["attribute"], row["unit"], row["estimate"]) == (
        "steps",
        "a day",
        result.mean("steps").estimate,
    )
    assert row["estimate"] == pytest.approx(6000, abs=500)
    terminal, notebook, report, document = read(result)
    for text in (terminal, notebook, report):
        assert all(
            words in text for words in ("Walking trial", "Daily steps (a day)", f"{row['estimate']:,.0f}")
        )
    assert json.loads(document)["means"] == [row] == result.to_pandas("means").to_dict("records")
    assert [float(each["estimate"]) for each in csv_rows(result) if each["category"] == "mean"] == [
        row["estimate"]
    ]


def test_an_attribute_with_only_a_mean_shows_in_every_outlet():
    study = WEEKLY.changed(attributes=[{"name": "pulse", "mean_range": [40, 120]}], crosstabs=[], levels=[1])
    tally = tally_of(study, pulse=[60, 70] * 2000)
    for result in (queried(study, {0: tally}), queried(study, {0: tally, 1: tally}, by="round")):
        assert (result.rows(), result.findings()) == ([], [])
        assert all(f"{result.mean_rows()[0]['estimate']:.1f}"[:3] in text for text in read(result))
    assert "<b>6" in result.plot().data[-1].text[0]
    assert "A mean of 'pulse' is too thin" in str(queried(study, {0: tally_of(study, pulse=[60] * 30)}))


def test_table_one_is_a_real_table_of_each_groups_figures():
    result = vb.estimate(TRIAL, arm_tally(TRIAL, "control", 0.3) + arm_tally(TRIAL, "coaching", 0.6))
    (table,) = lxml.html.fromstring(result.to_html()).xpath("//table[caption]")
    heads, *rows = ([" ".join(cell.text_content().split()) for cell in row] for row in table.iter("tr"))
    assert table.findtext("caption") == "Table 1. Participants by arm"
    assert heads[1:] == ["all (n = 40,000)", "control (n = 20,000)", "coaching (n = 20,000)", "app (n = 0)"]
    cells = {name: numbers for name, *numbers in rows}
    share = result.share("steps", at_least=8000, among={"arm": "coaching"})
    assert cells[">=8000"][2:] == [
        f"{share.estimate:.1%} ({100 * share.low:.1f}–{100 * share.high:.1f})",
        "no estimate",
    ]
    assert cells["mean"][1].startswith(f"{result.mean('steps', among={'arm': 'control'}).estimate:,.0f} (")


def test_the_method_tells_the_levels_dates_and_steps_that_were_really_used():
    pooled = queried(WEEKLY, {1: week(), 3: week()})
    for words in (
        "4,000 reports",
        "2 weeks between 2027-03-08 and 2027-03-28",
        "all with ε = 4.",
        "subset selection",
    ):
        assert words in method(pooled)
    assert not any(words in method(pooled) for words in ("ε = 2", "precision", "choice of level"))
    assert "were shrunk toward even" in method(changed(pooled, adjustments=("shrunk",)))

    mixed = method(queried(WEEKLY, {0: week() + week(500, 0.5)}, by="round"))
    for words in ("ε = 2 (500) and ε = 4 (2,000)", "precision", "No share was shrunk", "hold even if"):
        assert words in mixed
    assert method(replace(pooled, origin="The noise was simulated.")).startswith("The noise was simulated.")


def test_the_method_follows_the_study_and_the_query():
    assert "for no attribute" in method(result_of(WEEKLY, period(WEEKLY, independence_p=0.5)))
    rounds = {"every": "day", "start": "2027-03-01", "end": "2027-03-31", "per_device": 3}
    study = study_of(mechanism="projection", rounds=rounds)
    other = method(result_of(study, period(study, independence_p=0), assume_independent=True))
    for words in ("random projection", "up to 3 rounds", "assume that", "rejected for steps, gender"):
        assert words in other
