"""The built page in real browsers, against real services."""

import base64
import datetime as dt
import functools
import http.server
import json
import re
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.browsers import PATIENCE, accessibility_faults, chromium, webkit
from tests.page.studies import MARKUP, WATCH, apple_export, link_to, walking
from tests.page.tabs import ChromiumTab, WebKitTab
from veilband import Analyst
from veilband.privacy.reports import decode
from veilband.protocol.messages import Envelope
from veilband.protocol.sealing import Direction, unseal

PHONE = {"width": 360, "height": 740}
JOINING = [
    "You are invited to a study",
    "What you send",
    "Who could learn what",
    "Your privacy setting",
    "Do you agree to take part?",
]
STORED = """return new Promise((done) => {
    indexedDB.open('veilband').onsuccess = ({ target }) => {
        const store = target.result.transaction('veilband').objectStore('veilband');
        store.get('saved').onsuccess = (got) => done(got.target.result);
    };
})"""
DUE, SENT, WAITING = "It is time to report", "Your report is sent", "Your report is waiting to be sent"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    with browser.new_context(viewport=PHONE) as context:
        yield context


@pytest.fixture(params=["chromium", "webkit"])
def tab(request):
    if request.param == "chromium":
        yield ChromiumTab(request.getfixturevalue("context"))
    else:
        with webkit() as driver:
            yield WebKitTab(driver)


def today():
    return dt.datetime.now().astimezone().date()


def daily_study(served, name, **keys):
    """Its first six days are over, and two more are to come."""
    start = today() - dt.timedelta(6)
    rounds = {"every": "day", "start": start, "end": start + dt.timedelta(8), "per_device": 9}
    return served.add_study(walking(name, rounds, epsilon=0.8, **keys))


def walk(tab, *labels):
    return [tab.press(label) for label in labels][-1]


def to_check(tab):
    walk(tab, "Start my report", "Continue")
    tab.fill("Daily steps", "27183")
    tab.choose("Good")
    assert tab.press("Continue") == "Check before you send"


def to_file(tab):
    tab.press("Start my report")
    tab.choose("Use a health file")
    assert tab.press("Continue") == "Choose your health file"


@contextmanager
def outage(*relays):
    for relay in relays:
        relay.cut = True
    try:
        yield
    finally:
        for relay in relays:
            relay.cut = False


def counted(served, study, tmp_path):
    return Analyst.join(served.invite("analyst", study=study)[0], home=tmp_path / "analyst").query().reports


def test_from_a_link_to_counted_reports_and_no_round_is_drawn_twice(tab, served, tmp_path):
    name = daily_study(served, type(tab).__name__.lower()).study.name
    authority, collector = served.relays
    authority.received.clear()
    assert tab.open(link := link_to(served, name)) == JOINING[0]

    # A reload at each step of joining, and then at each step of a report, starts that part again.
    for steps in (1, 2, 3, 4):
        assert walk(tab, *["Continue"] * steps) == JOINING[steps]
        assert tab.reload() == JOINING[0]
    walk(tab, *["Continue"] * 3)
    tab.choose("Least private")
    assert walk(tab, "Continue", "I agree, and join") == DUE
    for reach in (to_file, lambda tab: walk(tab, "Start my report", "Continue"), to_check):
        reach(tab)
        assert tab.reload() == DUE

    # The first round, with a reload while its ticket is out and the collector has nothing.
    to_check(tab)
    with outage(collector):
        tab.start_press("Send my report")
        tab.wait_until(lambda: b'"draw"' in bytes(authority.received))
        assert tab.reload() == WAITING
    assert tab.press("Try to send now") == SENT

    # The second, offline.
    to_check(tab)
    with outage(authority, collector):
        assert tab.press("Send my report") == WAITING
    assert tab.reload() == SENT

    # The third, from two tabs at once.
    second = tab.another()
    assert second.open(link) == DUE
    for each in (tab, second):
        to_check(each)
    for each in (tab, second):
        each.start_press("Send my report")
    assert {tab.settled(), second.settled()} == {SENT, DUE}

    # The fourth, with the storage cleared under a tab that is about to send it again.
    to_check(second)
    to_check(tab)
    assert tab.press("Send my report") == SENT
    tab.clear_storage()
    assert second.press("Send my report") == "Welcome back"
    assert "Least private" in second.text()
    assert second.press("Continue") == DUE

    # The last two, from an export.
    to_file(tab)
    assert tab.pick(apple_export(tmp_path, today())) == "Your answers"
    tab.choose("Fair")
    tab.press("Continue")
    assert "Your number: 31337" in tab.text()
    assert tab.press("Send 2 reports") == "Your 2 reports are sent"

    draws = set(re.findall(rb'"round":(\d+),"draw":"([^"]+)"', bytes(authority.received)))
    assert sorted(int(number) for number, _ in draws) == [0, 1, 2, 3, 4, 5]
    assert counted(served, name, tmp_path) == 6


def test_no_request_holds_a_value_a_file_or_a_third_party(context, served, tmp_path):
    plan = daily_study(served, "recorded")
    context.add_cookies([{"name": "tracker", "value": "1", "url": served.authority_url + "/v1/"}])
    requests, tab = [], ChromiumTab(context)
    context.on("request", lambda request: requests.append(request))
    for relay in served.relays:
        relay.received.clear()
    tab.open(link := link_to(served, "recorded"))
    walk(tab, *["Continue"] * 4, "I agree, and join")
    to_check(tab)
    tab.press("Send my report")
    to_file(tab)
    tab.pick(apple_export(tmp_path, today()))
    tab.choose("Good")
    walk(tab, "Continue", "Send 5 reports")

    web = [request for request in requests if not request.url.startswith(("blob:", "data:"))]
    assert {f"http://{urlsplit(each.url).netloc}" for each in web} == {
        served.authority_url,
        served.collector_url,
    }
    assert all(re.fullmatch(r"/join/(static/\w+/[\w.]+)?|/v1/\w+", urlsplit(each.url).path) for each in web)
    assert not any(urlsplit(each.url).query for each in web)
    posts = [each for each in web if each.method == "POST"]
    keys = {key for each in posts for key in each.post_data_json}
    assert keys <= {
        "code",
        "level",
        "consent",
        "day",
        "purpose",
        "collector_url",
        "device",
        "round",
        "draw",
        "envelopes",
    }
    # Ports and random secrets aside, which could hold those digits by chance.
    seen = re.sub(rb"127\.0\.0\.1:\d+|[\w+/-]{16,}", b"", served.received()).decode().lower()
    assert not re.search("27183|31337|good|steps|export|healthdata|cookie|referer", seen)
    assert not any(text.encode() in served.received() for text in (WATCH, link.split("#")[1]))

    # Inside each envelope is one noisy report of the plan's fixed length, and nothing else.
    tickets = [each.response().json() for each in posts if each.url.endswith("/tickets")]
    envelopes = [each.post_data_json["envelopes"][0] for each in posts if each.url.endswith("/reports")]
    assert len(envelopes) == 6
    for ticket, envelope in zip(tickets, envelopes, strict=True):
        key, ticket_id, sealed = map(base64.b64decode, (ticket["key"], ticket["id"], envelope["sealed"]))
        assert len(decode(plan, [unseal(Envelope(ticket_id, sealed), key, Direction.REPORT)])) == 1
    stored = json.loads(tab.script(STORED))
    assert not re.search(rb"27183|31337", b"".join(map(base64.b64decode, stored["homes"])))


@contextmanager
def static_host(folder):
    """A third party's plain file server, which sets no header of ours. It notes each path asked for."""
    asked = []

    class Files(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Files, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", asked
        server.shutdown()


def test_on_a_static_host_only_the_two_services_can_be_called_and_parts_are_kept(context, served, site):
    daily_study(served, "hosted")
    tab = ChromiumTab(context)
    with static_host(site) as (url, asked):
        tab.open(link_to(served, "hosted", page_url=url))
        walk(tab, "Continue", "Continue")
        assert f"You must trust {urlsplit(url).netloc}" in tab.text()
        walk(tab, "Continue", "Continue", "I agree, and join")
        asked.clear()
        assert tab.script(f"return fetch('{url}').then(() => 'allowed', () => 'refused')") == "refused"
        ask = f"const r = new XMLHttpRequest(); r.open('GET', '{url}', false); try {{ r.send() }} catch {{}}"
        assert tab.page.workers[0].evaluate(f"() => {{ {ask}; return r.status }}") == 0
        assert asked == []

        # The calendar's address has no secret, and still opens the member's screen.
        assert tab.open(url) == DUE
        assert not [path for path in asked if path.endswith((".zip", ".wasm", "worker.js"))]
        to_check(tab)
        context.set_offline(True)
        assert tab.press("Send my report") == WAITING
        assert tab.after(lambda: context.set_offline(False)) == SENT


def test_every_screen_is_accessible_fits_a_phone_and_shows_markup_as_text(context, served, tmp_path):
    attributes = [
        {"name": "steps", "label": f"Daily steps {MARKUP}", "unit": MARKUP, "edges": [4000]},
        {"name": "elements", "label": MARKUP, "categories": ["Good", MARKUP, "w" * 60], "required": True},
        {"name": "region", "categories": [f"{MARKUP} {number}" for number in range(12)]},
    ]
    about = dict.fromkeys(("title", "purpose", "investigator", "contact", "retention"), MARKUP)
    daily_study(served, "awkward", attributes=attributes, about=about)
    tab, faults = ChromiumTab(context), []
    page = tab.page
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))

    def check(title=None):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert accessibility_faults(page) == [], title
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], title
        assert page.locator("img, b:text-is('bold')").count() == 0

    def by_keyboard(*keys):
        """Keys from where the new screen put the focus."""
        return tab.after(lambda: [page.keyboard.press(key) for key in keys])

    tab.open(link_to(served, "awkward"))
    assert page.inner_text("header") == MARKUP
    check()
    for keys in (["Tab"], ["Tab"], ["Tab"], ["Tab", "ArrowDown"], ["Tab", "Tab"]):
        assert page.evaluate("document.activeElement.tagName") == "H1"
        check(by_keyboard(*keys, "Enter"))
    assert "Least private" in tab.text()
    for label in ("Choose more privacy", "Back", "Leave the study"):
        check(tab.press(label))
    assert tab.after(lambda: page.evaluate("history.back()")) == DUE
    with page.expect_download() as download:
        tab.press("Add to my calendar")
    assert download.value.path().read_text().count("BEGIN:VEVENT") == 9

    to_file(tab)
    (wrong := tmp_path / f"{MARKUP.replace('/', '')}.txt").write_text("not an export")
    check(tab.pick(wrong))
    check(tab.press("Back"))
    tab.press("Continue")
    check(by_keyboard("Tab", "x", "Enter"))
    assert page.evaluate("document.activeElement.ariaInvalid") == "true"
    check(by_keyboard("End", "Backspace", "5", "Tab", "ArrowDown", "Enter"))
    assert MARKUP in tab.text()
    check(tab.press("Send my report"))
    assert faults == []


def test_the_first_screen_shows_from_under_100_kb_while_the_rest_loads(context, served, site):
    page = context.new_page()
    page.route(re.compile(r"\.(wasm|zip)$|worker\.js$"), lambda route: None)
    with page.expect_request("**/python.wasm", timeout=PATIENCE * 1000):
        page.goto(f"{served.authority_url}/join/")
    assert page.get_by_role("heading").is_visible()
    assert page.get_by_role("progressbar").is_visible()
    assert accessibility_faults(page) == []
    assert (
        sum(path.stat().st_size for path in (site / "index.html", *site.glob("static/*/page.*s"))) < 100_000
    )
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize(
    ("script", "title"),
    [
        ("delete window.WebAssembly", "This browser cannot run the page"),
        ("delete window.indexedDB", "This browser will not let the page save"),
        ("delete Navigator.prototype.locks", "This browser will not let the page save"),
    ],
)
def test_a_browser_that_lacks_something_says_so_before_any_download(context, served, script, title):
    context.add_init_script(script)
    served.relays[0].received.clear()
    tab = ChromiumTab(context)
    assert tab.open(link_to(served, "walking")) == title
    assert "open your link in" in tab.text().lower()
    assert not re.search(rb"POST|\.wasm", served.relays[0].received)


def test_a_part_that_differs_from_the_build_is_not_run(context, served):
    context.route("**/veilband.zip", lambda route: route.fulfill(body=b"other code"))
    assert ChromiumTab(context).open(link_to(served, "walking")) == "The page did not finish loading"


def test_a_report_that_cannot_be_saved_is_not_sent(context, served):
    daily_study(served, "full")
    tab = ChromiumTab(context)
    tab.open(link_to(served, "full"))
    walk(tab, *["Continue"] * 4, "I agree, and join")
    to_check(tab)
    served.relays[0].received.clear()
    tab.script("IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError') }")
    assert tab.press("Send my report") == "This browser will not let the page save"
    assert b"/v1/tickets" not in served.relays[0].received
