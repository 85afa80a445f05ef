"""The dashboard's own command against real services, by HTTP."""

import socket
from itertools import combinations
from urllib.parse import urlsplit

import psutil
import pytest
from starlette.datastructures import QueryParams

from tests.analyst.dashboard import get, serving, view
from tests.analyst.trial import start_trial
from tests.helpers import make_study, run
from tests.operations.stock import noisy_reports, stock
from tests.services.wire import fetch
from veilband import VeilbandError
from veilband.analyst.dashboard.form import Form
from veilband.stats.outcomes import share_outcome
from veilband.stats.power import Comparison, participants_to_detect, power
from veilband.stats.sizing import Sizing

PLAN = "view=planning&epsilon=20&difference=10"


def test_only_this_machine_with_this_runs_token_can_read_it(dashboard):
    listening = [each for each in psutil.Process(dashboard.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    token = urlsplit(dashboard.url).path.strip("/")
    for path in ("/", "/view", f"/{token[:-1]}/view", f"/{token}x/view", "/%C3%A9/view", "//"):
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
        ("view=planning&participants=nan", "For the participants, give a whole number"),
        ("view=planning&participants=9&epsilon=21", "from 0.01 to 20"),
        ("view=planning&participants=9&epsilon=1&target=3&mix=custom&level0=0&level1=0", "mix"),
    ],
)
def test_wrong_controls_get_plain_advice(dashboard, fields, message):
    status, headers, body = get(dashboard, f"view?{fields}")
    assert (status, headers.get_content_type()) == (422, "text/plain")
    assert message in body.decode()


@pytest.mark.parametrize(
    ("text", "whole", "most", "meant"),
    [
        ("0,5", False, 20, 0.5),
        (" 2.25 ", False, 49, 2.25),
        ("1,000", False, 20, 1),
        *((text, True, 10**9, 20_000) for text in ("20.000", "20,000", "20 000", "20'000", "20000")),
        ("1.234.567", True, 10**9, 1_234_567),
        ("1,500", False, 10**6, "could mean 1500 or 1.5"),
        *(
            (text, True, 10**9, "give a whole number")
            for text in ("20,5", "1,234.567", "2e4", "-5", "", "1_0")
        ),
    ],
)
def test_a_number_is_read_as_it_was_meant_or_refused(text, whole, most, meant):
    form = Form(QueryParams({"field": text}), None)
    if isinstance(meant, str):
        with pytest.raises(VeilbandError, match=meant):
            form.number("field", "it", 0, most, whole)
    else:
        assert form.number("field", "it", 0, most, whole) == meant


@pytest.mark.parametrize(("participants", "mix"), [(1, "private"), (10**10, "open")])
def test_the_plan_works_at_either_end_of_its_range(dashboard, participants, mix):
    _, rows = view(dashboard, f"{PLAN}&{participants=}&target=3&mix={mix}")
    assert (float(rows[0]["margin"]) > 0.4) == (participants == 1)


def test_the_plan_repeats_its_inputs_and_gives_the_need_for_one_round(dashboard, analyst):
    words, _ = view(dashboard, f"{PLAN}&participants=900&target=2.25&mix=custom&level0=30&level1=90")
    assert "900 participants · ε = 20 · 25.0% at weight 1/2, 75.0% at weight 1 · target ±2.25 points" in words
    sizing = Sizing(analyst.plan, [1, 3])
    needed = max(sizing.needed(each, 0.0225, per_round=True) for each in sizing.targets)
    assert f"For ±2.25 points in one round{needed:,}" in words


def test_participation_asks_for_no_crosstab_and_counts_those_waiting(services, tmp_path):
    rounds = {"every": "day", "start": "2027-01-01", "end": "2027-12-31"}
    study = make_study((20,) * 5, name="daily", rounds=rounds, levels=[1])
    study = study.changed(
        crosstabs=list(map(list, combinations([each.name for each in study.attributes], 2)))
    )
    analyst = start_trial(services, study, tmp_path)
    for count in (20, 3):
        stock(services.folders["collector"], analyst.plan, 80, list(noisy_reports(analyst.plan, count)))
    with serving(analyst.home) as own:
        words, rows = view(own, "view=participation&by=round")
    assert "Waiting for their batch3" in words
    assert (rows[0]["period"], rows[0]["reports"], rows[0]["waiting"]) == ("2027-03-22", "23", "3")


def test_the_power_is_the_one_that_plan_gives(dashboard, analyst):
    words, _ = view(dashboard, f"{PLAN}&participants=900&target=3&between=period")
    outcome = share_outcome(analyst.study, 0, at_least=5000)
    asked = Comparison(outcome=outcome, between="period", difference=0.1)
    assert f"Power is {power(analyst.plan, asked, 900):.1%} with 900" in words
    assert f"{participants_to_detect(analyst.plan, asked):,} participants give 80%" in words


def test_one_ticked_attribute_keeps_its_crosstabs(dashboard):
    for fields in (f"{PLAN}&participants=900&target=3", "view=crosstabs"):
        assert "steps × <i>kind</i>" in view(dashboard, f"{fields}&attribute=0")[0]


def test_a_taken_port_is_a_clear_error(analyst):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("analyst", "dashboard", "--home", analyst.home, "--port", taken.getsockname()[1], status=1)
    assert "is taken" in done.stderr
