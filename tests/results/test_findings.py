from html import unescape

import pytest

from tests.helpers import make_study
from tests.results.answers import period, result_of, study_of

STUDY = study_of()


def kinds(result):
    return [finding.kind for finding in result.findings()]


@pytest.mark.parametrize(("margin", "expected"), [(0.09, []), (0.11, ["thin"])])
def test_data_is_thin_past_ten_points(margin, expected):
    assert kinds(result_of(STUDY, period(STUDY, margin=margin))) == expected


def test_a_narrow_interval_from_a_handful_of_reports_is_still_thin():
    assert "fewer than 100 reports" in result_of(STUDY, period(STUDY, answers=30)).findings()[0].text


def test_many_small_categories_are_thin_sooner():
    study = make_study((1024, 2))
    finding = result_of(study, period(study, margin=0.005)).findings()[0]
    assert (finding.kind, finding.attributes) == ("thin", ("a0",))


def test_periods_without_reports_are_not_called_thin():
    empty, thin = period(STUDY, "2027-03-01", 0, margin=1), period(STUDY, "2027-03-08", margin=0.3)
    sound = period(STUDY, "2027-03-15")
    assert kinds(result_of(STUDY, empty)) == ["empty"]
    assert kinds(result_of(STUDY, empty, sound)) == []
    assert "in 1 of 2 periods" in result_of(STUDY, empty, thin, sound).findings()[0].text


@pytest.mark.parametrize(("attributes", "periods", "linked"), [(2, 1, True), (64, 1, False), (2, 30, False)])
def test_a_link_allows_for_the_number_of_tests(attributes, periods, linked):
    study = make_study((2,) * attributes)
    result = result_of(study, *[period(study, independence_p=0.001)] * periods)
    assert kinds(result) == ["linked"] * linked
    assert {row["linked"] for row in result.independence_rows()} == {linked}


def test_a_link_under_assumed_independence_is_a_warning():
    linked = period(STUDY, independence_p=1e-9)
    assert "allow for this" in result_of(STUDY, linked).findings()[0].text
    assert "may be wrong" in result_of(STUDY, linked, assume_independent=True).findings()[0].text


def test_every_outlet_says_the_same():
    result = result_of(STUDY, period(STUDY, margin=0.3, independence_p=1e-9))
    assert kinds(result) == ["thin", "linked"]
    outlets = (
        str(result),
        str(result.to_document()),
        unescape(result._repr_html_()),
        unescape(result.to_html()),
    )
    assert all(finding.text in outlet for finding in result.findings() for outlet in outlets)
    assert "Too thin to read · Seems linked" in result.plot().layout.annotations[0].text
