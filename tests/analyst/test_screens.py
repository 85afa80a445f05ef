"""The dashboard and the report in real browsers, against real services."""

import csv
import io
import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from urllib.parse import urlsplit

import lxml.html
import pytest
from playwright.sync_api import expect
from selenium.webdriver.support.wait import WebDriverWait

from tests.analyst.conftest import ROUNDS
from tests.analyst.dashboard import serving, view
from tests.analyst.trial import add_reports, start_trial
from tests.browsers import PATIENCE, accessibility_faults, chromium, program, webkit
from tests.helpers import make_study
from tests.results.answers import AWKWARD, TRIAL, result_of, study_of
from veilband import Analyst
from veilband.stats.planner import plan_for
from veilband.stats.sizing import Sizing

TABS = ["Shares", "Compare", "Trends", "Cross-tabs", "Participation", "Planning"]

SETTLED = "body:not(:has([aria-busy=true], .chart:not(.drawn)))"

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


@pytest.fixture(scope="module")
def trial(services, tmp_path_factory):
    """The dashboard of a running trial, with reports in its first, second and fourth weeks."""
    analyst = start_trial(services, TRIAL.changed(rounds=ROUNDS), tmp_path_factory.mktemp("home"))
    for number in (0, 1, 3):
        add_reports(services, analyst, number, "control", 200, 0.2)
        add_reports(services, analyst, number, "coaching", 200, 0.8)
    with serving(analyst.home) as process:
        process.analyst = analyst
        yield process


def downloaded(page):
    with page.expect_download() as coming:
        page.get_by_text("Download CSV").click()
    return list(csv.DictReader(io.StringIO(coming.value.path().read_text("utf-8-sig"))))


def settle(page):
    page.wait_for_selector(SETTLED)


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
    rows = downloaded(page)
    assert [(row["category"], row["reports"]) for row in rows[:2]] == [(AWKWARD[0], "100"), ("'=1+1", "100")]

    page.get_by_text("Attributes:").click()
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".card h3")).to_have_count(2)
    page.go_back()
    expect(page.locator(".card h3")).to_have_text(["<i>kind</i>"])

    for typed in ("11312027", "11"):
        page.get_by_label("To", exact=True).press_sequentially(typed)
        expect(page.get_by_role("alert")).to_contain_text("unfinished, or does not exist")
        page.reload()
        settle(page)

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
        expect(page.locator(".chart").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.locator("#view details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.locator(".scroll").evaluate_all(
            "all => all.every(box => box.scrollWidth <= box.clientWidth)"
        )
    # Participants, ε, the mix "As so far" and the target.
    for keys in ("2500", "3", "As", "2"):
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    sizing = Sizing(plan_for(analyst.study.changed(epsilon=3)), [30, 90])
    needed = max(sizing.needed(each, 0.02) for each in sizing.targets)
    widest = max(sizing.margin(each, 2500) for each in sizing.targets)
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
        page.clock.install()
        page.route("**/view?*", lambda route: held.append(route))
        with page.expect_request("**/view?*"):
            page.goto(own.url)
        expect(page.get_by_role("status")).to_have_text(re.compile("Loading…|Still waiting"))
        page.clock.fast_forward("00:06")
        expect(page.get_by_role("status")).to_contain_text("Still waiting for the collector")
        page.unroute("**/view?*")
        expect(page.locator(".notice.empty")).to_contain_text("no reports here yet")

        with services.roster() as roster:
            roster.revoke(invitation)
        page.get_by_text("Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("Ask the study lead")

        Analyst.join(*services.invite("analyst", study="fresh"), tmp_path)
        page.get_by_text("Refresh").click()
        expect(page.get_by_role("alert")).to_be_hidden()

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


def numbers_in(cell):
    return [float(each) for each in re.findall(r"-?[\d.]+", cell.replace(",", "").replace("−", "-"))]


def assert_shown_as(cell, *values):
    """The cell holds these values or their percentages, rounded to the decimals that it shows."""
    decimals = len(re.search(r"\d[\d,]*\.?(\d*)", cell)[1])
    assert any(
        numbers_in(cell)
        == pytest.approx([scale * float(value) for value in values], abs=0.51 * 10**-decimals)
        for scale in (1, 100)
    ), (cell, values)


def test_each_download_holds_the_tables_on_screen_while_reports_arrive(services, trial, page):
    keys = {
        "95% interval": ("low", "high"),
        "estimate": ("estimate",),
        "share": ("share",),
        "power": ("power",),
    }
    keys |= {"reports": ("reports",), "waiting": ("waiting",)}
    page.goto(f"{trial.url}?end=2027-03-10")
    settle(page)
    for tab in TABS:
        show(page, tab)
        page.evaluate("clearTimeout(timer)")  # or an update could fall between the two readings
        add_reports(services, trial.analyst, 1, "control", 22, 1)
        rows, screen = iter(downloaded(page)), lxml.html.fromstring(page.locator("#view").inner_html())
        checked = 0
        for table in screen.iter("table"):
            headings = [cell.text for cell in table.find("thead/tr")]
            for line, row in zip(table.xpath("tbody/tr[td]"), rows, strict=False):
                assert line[0].text in row.values() or tab in ("Participation", "Planning")
                assert tab == "Planning" or "2027-03-01" <= row["first_day"] < row["last_day"] <= "2027-03-14"
                margin = "margin_per_round" if "one round" in row["table"] else "margin"
                for heading, cell in zip(headings, line, strict=True):
                    if heading in keys:
                        assert_shown_as(cell.text, *(row[key] for key in keys[heading]))
                    elif heading == "margin" and "points" in cell.text:
                        assert_shown_as(cell.text, row[margin])
                checked += 1
        assert (checked, next(rows, None)) == (len(screen.xpath("//tr[td]")), None)
        assert checked
        assert not accessibility_faults(page)


def test_the_page_updates_itself_keeps_its_tables_and_downloads_through_an_outage(services, trial, page):
    page.clock.install()
    page.goto(f"{trial.url}?view=crosstabs&start=2027-03-22")
    expect(headline(page, "Reports").first).to_have_text("400")
    page.get_by_text("Shares within groups", exact=True).click()
    add_reports(services, trial.analyst, 3, "coaching", 4)
    page.clock.fast_forward("10:00")
    expect(headline(page, "Waiting")).to_have_text("4")
    expect(page.get_by_role("rowheader", name="among smoker = yes").first).to_be_visible()

    services.stop("collector")
    try:
        page.get_by_text("Refresh").click()
        expect(page.get_by_role("alert")).to_contain_text("The collector did not answer")
        assert {(row["reports"], row["waiting"]) for row in downloaded(page)} == {("404", "4")}
    finally:
        services.start("collector")


def test_compare_draws_the_effect_and_the_group_filter_reaches_every_view(trial, page):
    page.goto(f"{trial.url}?view=compare&end=2027-03-07")
    page.get_by_label("Figure").first.select_option(label="8,000 or more")
    result = trial.analyst.query(end="2027-03-07")
    coached, control = (
        result.share("steps", at_least=8000, among={"arm": arm}) for arm in ("coaching", "control")
    )
    effect = coached - control
    expect(page.locator(".conclusion")).to_contain_text(
        f"a difference of {100 * effect.estimate:+.1f} points"
    )
    settle(page)
    drawn = page.locator(".chart").nth(1).evaluate("chart => chart.data.map(trace => trace.x)")
    assert [*drawn[1][:2], *drawn[2]] == pytest.approx([effect.low, effect.high, effect.estimate])

    page.locator("[name=group0]").select_option(label="coaching")
    for tab in ("Shares", "Trends", "Participation", "Planning", "Cross-tabs"):
        show(page, tab)
        expect(page.locator(".summary")).to_contain_text("among arm = coaching")
    expect(headline(page, "Reports").first).to_have_text("200")


@pytest.mark.parametrize("locale", ["en-US", "de-DE"])
def test_decimal_commas_and_thousands_are_read_rightly(trial, browser, locale):
    sizing = Sizing(plan_for(trial.analyst.study.changed(epsilon=0.5)))
    needed = max(sizing.needed(each, 0.025) for each in sizing.targets)
    with watched_page(browser, locale=locale) as page:
        page.goto(f"{trial.url}?view=planning&measure0=from1")
        for label, typed in {
            "Participants": "20.000",
            "Budget ε": "0,5",
            "Target": "2,5",
            "Difference": "7,5",
        }.items():
            field = page.get_by_role("textbox", name=label)
            field.clear()
            field.press_sequentially(typed)
        expect(page.locator(".card").last).to_contain_text("a difference of 7.5 points by arm")
        expect(page.locator(".summary")).to_contain_text("20,000 participants · ε = 0.5")
        expect(headline(page, "Participants for ±2.5")).to_have_text(f"{needed:,}")


def test_the_printed_report_holds_every_number_in_type_that_can_be_read(trial, page, tmp_path):
    trial.analyst.query(by="round").save_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    settle(page)
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = [program("pdftotext"), "-bbox", tmp_path / "report.pdf", "-"]
    printed = lxml.html.fromstring(subprocess.run(command, capture_output=True, check=True).stdout.decode())
    cells = lxml.html.parse(tmp_path / "report.html").xpath("//td/text()")
    wanted = Counter(word for cell in cells for word in cell.split() if re.search(r"\d", word))
    assert wanted.total() > 300
    assert not wanted - Counter(word.text for word in printed.iter("word"))
    assert (
        min(
            float(word.get("ymax")) - float(word.get("ymin"))
            for word in printed.iter("word")
            if "%" in word.text
        )
        > 8
    )
    assert "characteristic" in next(printed.iter("page")).text_content()


def test_every_row_of_a_long_table_can_be_found(page, tmp_path):
    result_of(study_of([f"job {number}" for number in range(300)])).save_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    card = page.locator(".card", has_text="steps × gender")
    card.get_by_text("Numbers").click()
    card.get_by_role("searchbox").fill("MISSING 299")
    expect(card.locator("td:first-child:visible")).to_have_text(["missing × job 299"])


def test_table_one_is_copied_as_a_table(trial, browser, tmp_path):
    trial.analyst.query().save_html(tmp_path / "report.html")
    with watched_page(browser) as page:
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_text("Copy the table").click()
        editor = page.context.new_page()
        editor.set_content("<div contenteditable>.</div>")
        editor.locator("div").press("Control+v")
        expect(editor.locator("table td")).to_have_text(page.locator(".captioned td").all_text_contents())


def test_the_main_path_in_webkit(trial):
    with webkit() as driver:
        driver.get(trial.url)
        for tab in TABS:
            driver.find_element("xpath", f"//*[@class='tabs']//span[.='{tab}']").click()
            WebDriverWait(driver, PATIENCE).until(lambda _: driver.find_elements("css selector", SETTLED))
            assert driver.find_elements("css selector", ".chart .main-svg")
            assert driver.find_elements("css selector", "#view td")
            assert driver.find_element("id", "download").is_displayed()
        driver.back()
        WebDriverWait(driver, PATIENCE).until(
            lambda _: "Reports over time" in driver.find_element("id", "view").text
        )
