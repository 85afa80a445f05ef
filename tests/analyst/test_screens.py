"""The dashboard and the report in real browsers, against real services."""

import csv
import io
import signal
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.analyst.dashboard import serving, view
from tests.browsers import chromium
from tests.helpers import make_study
from tests.results.answers import AWKWARD
from veilband import Analyst
from veilband.stats.planner import plan_for
from veilband.stats.sizing import margins, participants_needed

TABS = ["Shares", "Compare", "Trends", "Cross-tabs", "Participation", "Planning"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@contextmanager
def watched_page(browser, **settings):
    """A page that must raise no error, break no content policy, open no dialog and ask no other host."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 900}, **settings) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on(
            "request", lambda sent: urlsplit(sent.url).hostname in (None, "127.0.0.1") or faults.append(sent)
        )
        yield page
    assert not faults


@pytest.fixture
def page(browser):
    with watched_page(browser) as watched:
        yield watched


def settle(page):
    page.wait_for_selector("body:not(:has([aria-busy=true], .chart:not(.drawn)))")


def show(page, tab):
    page.locator(".tabs").get_by_text(tab).click()
    settle(page)


def headline(page, meaning):
    return page.locator(".headlines div", has_text=meaning).locator("dd")


def assert_names_are_text(page):
    drawn = page.locator(".chart svg text").all_text_contents()
    assert {name.replace(" ", "") for name in AWKWARD} <= {text.replace(" ", "") for text in drawn}
    assert page.locator("main").locator("b, i, svg a, script").count() == 0


def test_each_view_draws_what_the_query_finds_and_names_stay_text(dashboard, analyst, page):
    page.goto(dashboard.url)
    settle(page)
    expect(headline(page, "Reports")).to_have_text("120")
    expect(page.locator(".notice.linked")).to_contain_text("seems linked to 'steps'")
    expect(page.locator(".card h3")).to_have_text(["steps", "<i>kind</i>"])
    expect(page.locator(".chart .errorbar")).to_have_count(10)
    drawn = page.evaluate("[...document.querySelectorAll('.chart')].flatMap(chart => chart.data[0].x)")
    assert drawn == [row["estimate"] for row in analyst.query().rows()]
    assert_names_are_text(page)
    page.locator(".chart").last.locator(".bars .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(AWKWARD[0])

    show(page, "Trends")
    expect(headline(page, "Periods")).to_have_text("3 of 6")
    expect(page.locator(".notice.thin")).to_contain_text("too thin to read")
    expect(page.locator(".chart").first.locator("path.point")).to_have_count(3 * 3)
    assert_names_are_text(page)

    show(page, "Cross-tabs")
    expect(page.locator(".heatmap-label")).to_have_count(21)
    page.get_by_text("Shares within groups", exact=True).click()
    expect(page.get_by_role("rowheader", name="<i>kind</i> = =1+1").first).to_be_visible()

    show(page, "Participation")
    counts = page.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.data[0].y)")
    assert counts == [[20, 40, 60], [30, 90]]


def test_filters_change_the_view_and_its_csv_and_outlast_a_reload(dashboard, page):
    page.goto(dashboard.url)
    page.get_by_label("From", exact=True).fill("2027-03-08")
    expect(headline(page, "Reports")).to_have_text("100")
    page.get_by_text("Attributes:").click()
    page.get_by_role("checkbox", name="<i>kind</i>").check()
    expect(page.locator(".card h3")).to_have_text(["<i>kind</i>"])
    page.reload()
    expect(page.locator(".card h3")).to_have_text(["<i>kind</i>"])
    with page.expect_download() as coming:
        page.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(io.StringIO(coming.value.path().read_text("utf-8-sig"))))
    assert [(row["category"], row["reports"]) for row in rows[:2]] == [(AWKWARD[0], "100"), ("'=1+1", "100")]

    page.get_by_label("From", exact=True).fill("2027-04-05")
    expect(page.locator(".notice.empty")).to_contain_text("no reports here yet")
    expect(page.get_by_text("Download CSV")).to_be_hidden()
    page.get_by_label("To", exact=True).fill("2027-03-02")
    expect(page.get_by_role("alert")).to_contain_text("Swap the dates")


def test_the_planning_panel_by_keyboard_at_a_phones_width(dashboard, analyst, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(dashboard.url)
    settle(page)
    page.keyboard.press("Tab")
    for tab in TABS:
        if tab != TABS[0]:
            page.keyboard.press("ArrowRight")
        settle(page)
        expect(page.get_by_role("radio", name=tab)).to_be_checked()
        expect(page.locator(".chart, [role=alert]:visible").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    # Participants, ε, the mix "As so far" and the target.
    for keys in ("2500", "3", "As", "2"):
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    plan = plan_for(analyst.study.changed(epsilon=3))
    needed = max(need.overall for need in participants_needed(plan, 0.02, [30, 90]))
    widest = max(margin.overall for margin in margins(plan, 2500, [30, 90]))
    expect(headline(page, "Participants for ±2 ")).to_have_text(f"{needed:,}")
    expect(headline(page, "Margin with 2,500")).to_have_text(f"±{100 * widest:.1f} points")


def test_loading_empty_refused_and_stopped_states(services, dashboard, page, tmp_path):
    services.add_study(make_study(name="fresh"))
    (invitation,) = services.invite("analyst", study="fresh")
    with serving(Analyst.join(invitation, tmp_path).home) as own:
        assert urlsplit(own.url).path != urlsplit(dashboard.url).path
        for name, words in {
            "trends": "no rounds",
            "crosstabs": "no cross-tabs",
            "participation": "yet",
        }.items():
            assert words in view(own, f"view={name}")[0]
        held = []
        page.route("**/view?*", lambda route: held.append(route))
        with page.expect_request("**/view?*"):
            page.goto(own.url)
        expect(page.get_by_role("status")).to_have_text("Loading…")
        page.unroute("**/view?*")
        expect(page.locator(".notice.empty")).to_contain_text("no reports here yet")

        with services.roster() as roster:
            roster.revoke(invitation)
        page.get_by_text("Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("Ask the study lead")

        own.send_signal(signal.SIGINT)
        assert own.wait(60) == 130
        assert "Traceback" not in own.stderr.read()
        page.get_by_text("Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("The dashboard has stopped")


def test_the_report_draws_from_its_one_file(analyst, page, tmp_path):
    analyst.query().save_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    settle(page)
    expect(page.locator(".chart.drawn")).to_have_count(4)
    assert_names_are_text(page)
