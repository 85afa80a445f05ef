import csv
import io
import re
from html import unescape

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_study
from tests.results.answers import AWKWARD, period, result_of, study_of
from veilband import VeilbandError
from veilband.results import theme

STUDY = study_of()
WEEKS = [period(STUDY, "2027-03-01"), period(STUDY, "2027-03-08", 0), period(STUDY, "2027-03-15")]


def test_bars_draw_the_estimates_and_their_intervals():
    (bar,) = result_of(STUDY).plot("Gender").select_traces({"type": "bar"})
    assert bar.x == pytest.approx([1 / 3, 2 / 3])
    assert bar.error_x.array + bar.error_x.arrayminus == pytest.approx([0.01] * 4)


def test_a_heat_map_runs_down_the_first_attribute_and_across_the_last():
    figure = result_of(STUDY).plot("gender", "steps")
    assert [[round(21 * share) for share in row] for row in figure.data[0].z] == [[1, 2], [3, 4], [5, 6]]
    assert [unescape(name) for name in figure.layout.yaxis.ticktext] == ["<5000", ">=5000", "missing"]
    assert figure.layout.xaxis.ticktext == ("female", "male")


def test_a_trend_reads_true_against_its_ticks():
    figure = result_of(STUDY, period(STUDY, "2027-03-01"), period(STUDY, "2027-03-08"), queried=True).plot(
        "gender"
    )
    ticks = figure.layout.yaxis
    for strip, line in enumerate(figure.select_traces({"mode": "lines+markers"})):
        top, bottom = ticks.tickvals[2 * strip :][:2]
        high, low = (float(text.rstrip("%")) for text in ticks.ticktext[2 * strip :][:2])
        assert line.x == ("2027-03-01", "2027-03-08")
        read = high - (high - low) * (line.y[0] - top) / (bottom - top)
        assert read == pytest.approx(100 * (strip + 1) / 3, abs=0.02)
    assert strip == 1


def test_no_line_or_ribbon_crosses_a_period_without_reports():
    weeks = [period(STUDY, f"2027-03-{day:02}", 1000 * (day != 15)) for day in (1, 8, 15, 22)]
    drawn = [
        trace for trace in result_of(STUDY, *weeks, queried=True).plot("gender").data if trace.mode != "text"
    ]
    assert {(trace.mode, *sorted(set(trace.x))) for trace in drawn} == {
        ("none", "2027-03-01", "2027-03-08"),
        ("lines+markers", "2027-03-01", "2027-03-08"),
        ("markers", "2027-03-22"),
    }


def test_a_thin_period_is_marked_and_named_and_leaves_the_others_readable():
    sound, thin = (
        [period(STUDY, "2027-03-01"), period(STUDY, "2027-03-08")],
        period(STUDY, "2027-03-15", 3, margin=1),
    )
    before, after = (
        result_of(STUDY, *weeks, queried=True).plot("gender") for weeks in (sound, [*sound, thin])
    )
    assert after.layout.yaxis.ticktext == before.layout.yaxis.ticktext
    assert (
        after.data[-1].text
        == before.data[-1].text
        == ("<b>33.3%</b> (32.3–34.3)", "<b>66.7%</b> (65.7–67.7)")
    )
    assert {trace.marker.symbol for trace in after.select_traces({"mode": "markers"})} == {("circle-open",)}
    assert "Too thin to read in 2027-03-15" in after.layout.annotations[0].text


def test_names_that_differ_only_in_their_middle_are_drawn_whole():
    names = [f"Unemployed, {which}looking for work at present" for which in ("", "not ")] + list("abcdefg")
    result = result_of(study_of(names))
    assert [name.replace("<br>", " ") for name in result.plot("gender").data[1].text] == names
    across = result.plot("steps", "gender").layout.xaxis
    assert across.ticktext == tuple("ABCDEFGHI")
    assert f"A: {names[0]} B: {names[1]} C: a" in " ".join(across.title.text.replace("<br>", " ").split())


def test_many_categories_show_the_largest_and_many_bands_show_all():
    study = study_of(range(1024), crosstabs=[])
    figure = result_of(study).plot("gender")
    assert "10 largest of 1,024" in figure.layout.annotations[0].text
    assert figure.data[1].text[:2] == ("1023", "1022")
    banded = study.changed(attributes=[{"name": name, "edges": list(range(1022))} for name in "ab"])
    assert len(result_of(banded).plot("a").data[1].y) == 1024


def test_plot_stacks_every_attribute_and_explains_what_it_cannot_draw():
    study = make_study((3,) * 64)
    assert len(result_of(study).plot().layout.annotations) == 64
    with pytest.raises(VeilbandError, match="Did you mean 'steps'"):
        result_of(STUDY).plot("stepz")
    with pytest.raises(VeilbandError, match="does not hold 'a0 × a1'"):
        result_of(study).plot("a0", "a1")
    with pytest.raises(VeilbandError, match="nothing to draw"):
        result_of(STUDY, period(STUDY, reports=0)).plot()


@given(st.text("<>&$b/ W漢a;", min_size=1, max_size=200).filter(str.strip), st.integers(8, 40))
def test_a_label_holds_no_markup_fits_its_width_and_loses_no_letter(name, width):
    parts = theme.label(name, width).split("<br>")
    assert not any(re.search("[<>$]", part) or len(unescape(part)) > width for part in parts)
    assert "".join(map(unescape, parts)).replace(" ", "") == name.replace(" ", "")


def test_awkward_names_stay_text_in_the_terminal_csv_notebook_and_report():
    result = result_of(study_of(AWKWARD, name="<i>=kind</i>"))
    assert all(f"  {name}  " in str(result) for name in AWKWARD)
    cells = [row["category"] for row in csv.DictReader(io.StringIO(result.to_csv()))]
    assert cells[3:] == [f"'{name}" if name == "=1+1" else name for name in AWKWARD]
    for markup in (result._repr_html_(), result.to_html()):
        page = lxml.html.fromstring(markup)
        assert set(AWKWARD) <= set(page.xpath("//td/text()"))
        assert not page.xpath("//b | //a | //i | //td/* | //comment()")


def test_the_report_names_no_other_file(tmp_path):
    result_of(STUDY, *WEEKS, queried=True).save_html(tmp_path / "report.html")
    page = lxml.html.parse(tmp_path / "report.html")
    assert page.xpath("//@src | //@href") == ["data:,"]
    assert page.xpath("//h2/text()") == ["Estimates", "Cross-tabs", "Participation", "Method"]
    with pytest.raises(VeilbandError, match="Give a file that can be written"):
        result_of(STUDY).save_html(tmp_path / "absent" / "report.html")


def test_the_report_of_a_large_study_is_bounded_and_says_what_it_leaves_out():
    names = [f"{at:0>190}" for at in range(64)]
    attributes = [{"name": f"a{at}", "categories": names, "required": True} for at in range(9)]
    study = STUDY.changed(attributes=attributes, crosstabs=[["a0", f"a{at}"] for at in range(1, 9)])
    page = result_of(study).to_html()
    assert len(page.encode()) < 11e6
    assert "To keep this page small, it leaves out" in page
    assert "<h3>a8</h3>" in page
