"""The dashboard's own command against real services, by HTTP and in a real browser."""

import csv
import io
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import lxml.html
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import VEILBAND, make_study, run, unavailable
from tests.results.answers import AWKWARD
from tests.services.wire import fetch
from veilband import Analyst
from veilband.stats.planner import plan_for
from veilband.stats.sizing import margins, participants_needed

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
TABS = ["Shares", "Trends", "Cross-tabs", "Participation", "Planning"]

expect.set_options(timeout=60_000)


@contextmanager
def serving(home):
    command = [*VEILBAND, "analyst", "dashboard", "--home", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url, process.stderr.read()
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def dashboard(analyst):
    with serving(analyst.home) as process:
        yield process


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that must raise no error, open no dialog and ask nothing of another host."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on(
            "request", lambda sent: urlsplit(sent.url).hostname in (None, "127.0.0.1") or faults.append(sent)
        )
        yield page
    assert not faults


def settle(page):
    page.wait_for_selector("body:not(:has([aria-busy=true], .chart:not(.drawn)))")


def show(page, tab):
    page.locator(".tabs").get_by_text(tab).click()
    settle(page)


def figure(page, meaning):
    return page.locator(".figures div", has_text=meaning).locator("dd")


def get(dashboard, path, **headers):
    return fetch(dashboard.url, urlsplit(dashboard.url).path + path, headers=headers)


def assert_names_are_text(page):
    drawn = page.locator(".chart svg text").all_text_contents()
    assert {name.replace(" ", "") for name in AWKWARD} <= {text.replace(" ", "") for text in drawn}
    assert page.locator("main").locator("b, i, svg a, script").count() == 0


def test_only_this_machine_with_this_runs_token_can_read_it(dashboard):
    listening = [each for each in psutil.Process(dashboard.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    token = urlsplit(dashboard.url).path.strip("/")
    for path in ("/", "/view", "/view.csv", f"/{token[:-1]}/view", f"/{token}x/view", "/%C3%A9/view", "//"):
        status, _, body = fetch(dashboard.url, path)
        assert (status, b"walk" in body, token.encode() in body) == (403, False, False)
    assert get(dashboard, "view", Host="rebound.example")[0] == 400

    status, headers, _ = get(dashboard, "view", Origin="https://other.example")
    assert status == 200
    assert not [name for name in headers if name.lower().startswith(("access-control", "set-cookie"))]
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    policy = headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("view=<b>", "There is no view '<b>'"),
        ("view=trends&by=year", "There is no by 'year'"),
        ("start=soon", "not a date"),
        ("view=planning&participants=nan", "For the participants, give a number"),
        ("view=planning&participants=9&epsilon=21", "from 0.01 to 20"),
        ("view=planning&participants=9&epsilon=1&target=3&mix=custom&level0=0&level1=0", "mix"),
    ],
)
def test_wrong_controls_get_plain_advice(dashboard, fields, message):
    status, headers, body = get(dashboard, f"view?{fields}")
    assert (status, headers.get_content_type()) == (422, "text/plain")
    assert message in body.decode()


@pytest.mark.parametrize(("participants", "mix"), [(1, "private"), (10**10, "open")])
def test_the_plan_downloads_at_either_end_of_its_range(dashboard, participants, mix):
    status, _, body = get(dashboard, f"view.csv?view=planning&{participants=}&epsilon=20&target=3&mix={mix}")
    rows = list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))
    assert (status, len(rows)) == (200, 3)
    assert (float(rows[0]["margin"]) > 0.4) == (participants == 1)


def test_a_taken_port_is_a_clear_error(analyst):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("analyst", "dashboard", "--home", analyst.home, "--port", taken.getsockname()[1], status=1)
    assert "is taken" in done.stderr


def test_each_view_draws_what_the_query_finds_and_names_stay_text(dashboard, analyst, page):
    page.goto(dashboard.url)
    settle(page)
    expect(figure(page, "Reports")).to_have_text("120")
    expect(page.locator(".notice.linked")).to_contain_text("seems linked to 'steps'")
    expect(page.locator(".card h3")).to_have_text(["steps", "<i>kind</i>"])
    expect(page.locator(".chart .errorbar")).to_have_count(10)
    drawn = page.evaluate("[...document.querySelectorAll('.chart')].flatMap(chart => chart.data[0].x)")
    assert drawn == [row["estimate"] for row in analyst.query().rows()]
    assert_names_are_text(page)
    page.locator(".chart").last.locator(".bars .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(AWKWARD[0])

    show(page, "Trends")
    expect(figure(page, "Periods")).to_have_text("3 of 6")
    expect(page.locator(".notice.thin")).to_contain_text("too thin to read")
    expect(page.locator(".chart").first.locator("path.point")).to_have_count(3 * 3)
    assert_names_are_text(page)

    show(page, "Cross-tabs")
    expect(page.locator(".heatmap-label")).to_have_count(21)
    page.get_by_text("Shares within groups").click()
    expect(page.get_by_role("cell", name="<i>kind</i> = =1+1").first).to_be_visible()

    show(page, "Participation")
    counts = page.evaluate("[...document.querySelectorAll('.chart')].map(chart => chart.data[0].y)")
    assert counts == [[20, 40, 60, 0, 0, 0], [30, 90]]


def test_filters_change_the_view_and_its_csv_and_outlast_a_reload(dashboard, page):
    page.goto(dashboard.url)
    page.get_by_label("From").fill("2027-03-08")
    expect(figure(page, "Reports")).to_have_text("100")
    page.get_by_text("Attributes:").click()
    page.get_by_role("checkbox", name="<i>kind</i>").check()
    expect(page.locator(".card h3")).to_have_text(["<i>kind</i>"])
    page.reload()
    expect(page.locator(".card h3")).to_have_text(["<i>kind</i>"])
    with page.expect_download() as coming:
        page.get_by_text("Download CSV").click()
    rows = list(csv.DictReader(io.StringIO(coming.value.path().read_text("utf-8-sig"))))
    assert [(row["category"], row["reports"]) for row in rows[:2]] == [(AWKWARD[0], "100"), ("'=1+1", "100")]

    page.get_by_label("From").fill("2027-04-05")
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
    # Participants, ε, the mix "As so far" and the target.
    for keys in ("2500", "3", "As", "2"):
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    plan = plan_for(analyst.study.changed(epsilon=3))
    needed = max(need.overall for need in participants_needed(plan, 0.02, [30, 90]))
    widest = max(margin.overall for margin in margins(plan, 2500, [30, 90]))
    expect(figure(page, "Participants for ±2.0")).to_have_text(f"{needed:,}")
    expect(figure(page, "Margin with 2,500")).to_have_text(f"±{100 * widest:.1f} points")


def test_loading_empty_refused_and_stopped_states(services, dashboard, page, tmp_path):
    services.add_study(make_study(name="fresh"))
    (invitation,) = services.invite("analyst", study="fresh")
    with serving(Analyst.join(invitation, tmp_path).home) as own:
        assert urlsplit(own.url).path != urlsplit(dashboard.url).path
        for view, words in {
            "trends": "no rounds",
            "crosstabs": "no cross-tabs",
            "participation": "yet",
        }.items():
            assert words in lxml.html.fromstring(get(own, f"view?view={view}")[2]).text_content()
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
