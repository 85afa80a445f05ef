"""Every way through the page's screens, against real services."""

import base64
import datetime as dt
import gzip
import json
import sqlite3
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from tests.deployment import deployed
from tests.page.imitation import Imitation, Storage
from tests.page.studies import apple_export, link_to, walking
from veilband.page.inside import wording

MONDAY = dt.date(2027, 3, 1)
TODAY = MONDAY + dt.timedelta(9)
WEEKS = {"every": "week", "start": MONDAY, "end": MONDAY + dt.timedelta(20), "per_device": 3}
NAMES = (f"study-{number}" for number in count())


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("services"), walking()) as services:
        yield services


@pytest.fixture
def invite(services):
    """Gives a link to a new study. By default its first week is over and its second under way."""
    services.clock.set(TODAY)

    def link(rounds=WEEKS, **keys):
        link.study = services.add_study(walking(next(NAMES), rounds, **keys)).study
        return link_to(services, link.study.name)

    return link


@pytest.fixture
def tab(tmp_path):
    return Imitation(tmp_path, TODAY)


def join(tab, link, **choice):
    assert tab.open(link) == "You are invited to a study"
    assert tab.press("Continue") == "What you send"
    assert tab.press("Continue") == "Who could learn what"
    assert tab.press("Continue") == "Your privacy setting"
    assert tab.press("Continue", **choice) == "Do you agree to take part?"
    return tab.press("I agree, and join")


def to_values(tab):
    tab.press("Start my report")
    assert tab.press("Continue") == "Your answers"


def to_file(tab):
    tab.press("Start my report")
    assert tab.press("Continue", source="export") == "Choose your health file"


def report(tab):
    to_values(tab)
    assert tab.press("Continue", Daily="9000", Your="Good") == "Check before you send"
    return tab.press("Send my report")


def spends(tab):
    found = []
    for home in json.loads(tab.storage.saved or "{}").get("homes", ()):
        ledger = sqlite3.connect(":memory:")
        ledger.deserialize(base64.b64decode(home))
        found += ledger.execute("SELECT round FROM events WHERE kind = 'spend'")
    return [number for (number,) in found]


def draws(*tabs):
    return {(body["round"], body["draw"]) for tab in tabs for _, body in tab.storage.sent if "draw" in body}


def test_the_whole_consent_is_shown_and_names_the_host(tab, invite, services):
    link = invite().replace(f"{services.authority_url}/join/", "https://pages.example.org/")
    tab.open(link)
    shown = tab.text()
    for _ in range(4):
        tab.press("Continue")
        shown += tab.text()
    consent = tab._bridge._visit._joining.proposal.consent
    assert all(point in shown for section in consent.sections for point in section.points)
    assert "You must trust pages.example.org" in shown
    assert tab.press("No, thank you") == "You have not joined"
    assert [url.rsplit("/", 1)[1] for url, _ in tab.storage.sent] == ["offers"]


def test_the_check_shows_categories_and_spends_nothing(tab, invite):
    assert join(tab, invite()) == "It is time to report"
    to_values(tab)
    tab.press("Continue", Daily="8,200", Your="Fair")
    for shown in ("1 to 7 March 2027", "8000 to under 12000", "No value", "Fair"):
        assert shown in tab.text()
    assert spends(tab) == []
    assert tab.press("Back") == "Your answers"
    assert "8,200" in tab.text()
    tab.press("Continue")
    assert tab.press("Send my report") == "Your report is sent"
    assert "Come back on 15 March 2027" in tab.text()
    assert "spent 33%" in tab.text()
    assert spends(tab) == [0]


@pytest.mark.parametrize("steps", ["lots", "-5", "1e9", "inf"])
def test_a_value_that_fits_no_category_is_named_beside_its_field(tab, invite, steps):
    join(tab, invite())
    to_values(tab)
    assert tab.press("Continue", Daily=steps, Sleep="400") == "Your answers"
    errors = [block["error"] for block in tab.screen["blocks"] if "error" in block]
    assert errors[0].startswith("Type a number from 0 to 300000")
    assert errors[1:] == ["", "Choose one of these."]
    assert spends(tab) == []


def test_an_export_shows_its_days_and_asks_for_the_rest(tab, invite, tmp_path):
    join(tab, invite())
    to_file(tab)
    assert "Apple Health" in tab.text()
    assert tab.pick(apple_export(tmp_path, TODAY, days=5)) == "Your answers"
    assert "Daily steps" not in tab.text()
    tab.press("Continue", Your="Good")
    for shown in ("5 Mar, 6 Mar, 7 Mar", "12000 or more", "Your number: 31337"):
        assert shown in tab.text()
    assert tab.press("Send my report") == "Your report is sent"
    assert spends(tab) == [0]


def test_a_wrong_a_cut_off_and_an_old_file_each_say_what_to_do(tab, invite, tmp_path):
    join(tab, invite())
    to_file(tab)
    (photo := tmp_path / "photo.jpg").write_bytes(b"\xff\xd8\xff\xe0" + bytes(500))
    (cut := tmp_path / "cut.zip").write_bytes(apple_export(tmp_path, TODAY).read_bytes()[:-60])
    for path in (photo, cut):
        assert tab.pick(path) == "Choose your health file"
        assert "Choose the whole file" in tab.text()
        assert path.name in tab.text()
        assert str(tmp_path) not in tab.text()
    tab.pick(apple_export(tmp_path, MONDAY))
    assert tab.press("Continue", Your="Good") == "Choose your health file"
    assert "needs one made after 7 March 2027" in tab.text()
    assert spends(tab) == []


def test_a_file_that_leaves_things_open_asks(tab, invite, tmp_path):
    join(tab, invite())
    to_file(tab)
    (table := tmp_path / "daily.csv").write_text(
        "Id,ActivityDate,TotalSteps\n1,2027-03-02,100\n2,2027-03-02,9000\n"
    )
    assert tab.pick(table) == "One question about your file"
    assert tab.press("Continue") == "One question about your file"
    tab.press("Continue", person="2")
    tab.press("Continue", made_on="2030-01-01")
    assert "not in the future" in tab.text()
    assert tab.press("Continue", made_on=str(TODAY)) == "Your answers"
    tab.press("Continue", Your="Good")
    assert "Your number: 9000" in tab.text()


def test_a_study_without_rounds(tab, invite, tmp_path):
    join(tab, invite(rounds=None))
    to_file(tab)
    tab.pick(apple_export(tmp_path, TODAY))
    tab.press("Continue", Your="Good")
    assert "9 Mar" in tab.text()
    assert tab.press("Send my report") == "Your report is sent"
    assert "nothing more to send" in tab.text()


def test_waves_and_their_calendar(tab, invite):
    link = invite({"every": "week", "start": MONDAY, "end": TODAY, "waves": [0, 12]})
    assert join(tab, link) == "Come back on 17 March 2027"
    tab.press("Add to my calendar")
    name, calendar = tab.screen["download"]
    assert name.endswith(".ics")
    assert "DATE:20270317" in calendar
    assert "DATE:20270609" in calendar
    page_url, secret = link.split("#")
    assert secret[-20:] not in calendar.replace("\r\n ", "")
    assert tab.open(page_url) == "Come back on 17 March 2027"
    assert tab.press("Report now") == "Your answers"


def test_an_outage_queues_one_report_and_the_next_visit_sends_it(tab, invite):
    join(tab, link := invite())
    tab.storage.offline = True
    assert report(tab) == "Your report is waiting to be sent"
    assert tab.open(link) == "Your report is waiting to be sent"
    tab.storage.offline = False
    assert tab.open(link) == "Your report is sent"
    assert spends(tab) == [0]
    assert len(draws(tab)) == 1


def test_the_same_link_on_another_phone_keeps_the_setting_and_the_spent_rounds(tab, invite, tmp_path):
    join(tab, link := invite(), level="0")
    other = Imitation(tmp_path, TODAY)
    assert other.open(link) == "Welcome back"
    assert "Most private" in other.text()
    other.press("Continue")
    to_values(other)
    other.press("Continue", Your="Poor")
    assert report(tab) == "Your report is sent"
    other.press("Send my report")
    assert "no longer due" in other.text()
    assert len(draws(tab, other)) == 1


def test_a_second_tab_follows_the_first(tab, invite, tmp_path):
    second = Imitation(tmp_path, TODAY, tab.storage)
    second.open(link := invite())
    join(tab, link)
    assert second.press("Continue") == "It is time to report"


def test_tightening(tab, invite):
    join(tab, link := invite(), level="2")
    assert tab.press("Choose more privacy") == "Choose more privacy"
    tab.press("Use this setting", level="0")
    assert "Choose more privacy" not in tab.text()
    tab.storage.saved = ""
    tab.open(link)
    assert "Most private" in tab.text()


def test_leaving_offline_is_told_on_the_next_visit(tab, invite):
    join(tab, link := invite())
    tab.press("Leave the study")
    tab.storage.offline = True
    assert tab.press("Leave the study") == "You have left this study"
    assert "cannot be reached" in tab.text()
    tab.storage.offline = False
    tab.press("Try again")
    assert link.split("#")[1] not in tab.storage.saved
    tab.storage = Storage()
    assert tab.open(link) == "You have left this study"


def test_leaving_quietly_tells_nobody(tab, invite):
    join(tab, link := invite())
    tab.press("Leave the study")
    before = len(tab.storage.sent)
    assert tab.press("Leave the study", tell="no") == "You have left this study"
    assert len(tab.storage.sent) == before
    assert tab.open(link) == "Welcome back"


def test_an_amendment_is_shown_and_a_returner_reads_it_all_again(tab, invite, services):
    join(tab, link := invite())
    amended = replace(invite.study, about=replace(invite.study.about, contact="help@example.org"))
    with services.roster() as roster:
        roster.registry.amend(roster.registry.named(amended.name), amended, services.clock())
    tab.open(link)
    assert "is now “help@example.org”" in tab.text()
    tab.storage = Storage()
    assert tab.open(link) == "You are invited to a study"


def test_two_people_share_a_browser_only_if_they_say_so(tab, invite, services):
    join(tab, first := invite())
    report(tab)
    assert tab.open(second := link_to(services, invite.study.name)) == "Is this link for someone else?"
    tab.press("Yes, it is for someone else")
    for label in (*["Continue"] * 4, "I agree, and join"):
        tab.press(label)
    assert tab.open(second) == "It is time to report"
    assert tab.open(first) == "Come back on 15 March 2027"
    assert tab.open(first.split("#")[0]) == "Open your personal link"


def test_studies_in_one_browser_share_the_cap(tab, invite):
    join(tab, invite(), level="2")
    tab.open(link := invite())
    for _ in range(3):
        tab.press("Continue")
    assert "Most private" in tab.text()
    assert "Balanced" not in tab.text()
    join(tab, link)
    assert tab.open(invite()) == "This study would pass your privacy limit"


def test_links_that_do_not_work(tab, invite, services):
    link = invite()
    assert tab.open(link.split("#")[0]) == "Open your personal link"
    assert tab.open(link[:-9]) == "This link is not complete"
    assert tab.open(link_to(services, invite.study.name, "analyst")) == "This link is not for a participant"
    tab.storage.offline = True
    assert tab.open(link) == "The study cannot be reached"
    tab.storage.offline = False
    services.close(invite.study.name)
    assert tab.press("Try again") == "This study has ended"


def test_a_revoked_link_spends_nothing(tab, invite, services, tmp_path):
    join(tab, link := invite())
    with services.roster() as roster:
        roster.revoke(link)
    assert report(tab) == "This link no longer works"
    assert spends(tab) == []
    assert tab.open(link) == Imitation(tmp_path, TODAY).open(link) == "This link no longer works"


def test_a_member_sees_that_the_study_has_ended(tab, invite, services):
    join(tab, link := invite())
    services.close(invite.study.name)
    assert tab.open(link) == "This study has ended"


def test_what_format_1_stored_still_opens(tab):
    """One report is sent and one queued. Its services are gone."""
    stored = Path(__file__).with_name("saved-format-1.json.gz")
    tab.storage = Storage(gzip.decompress(stored.read_bytes()).decode(), offline=True)
    assert tab.open("https://pages.example.org/") == "Your report is waiting to be sent"
    assert "spent 67%" in tab.text()


def test_what_a_newer_page_stored_is_left_alone(tab, invite):
    tab.storage.saved = newer = '{"version": 2, "homes": {}}'
    tab.open(invite())
    assert "newer version" in tab.text()
    assert tab.storage.saved == newer


@pytest.mark.parametrize(
    ("first", "last", "shown"),
    [
        ("2027-03-01", "2027-03-01", "1 March 2027"),
        ("2027-03-29", "2027-04-04", "29 March to 4 April 2027"),
        ("2027-12-27", "2028-01-02", "27 December 2027 to 2 January 2028"),
    ],
)
def test_periods_in_words(first, last, shown):
    assert wording.period(*map(dt.date.fromisoformat, (first, last))) == shown
