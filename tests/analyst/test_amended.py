"""Amendments and waves, as they reach a query."""

from datetime import date

import pytest

from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from veilband import Analyst, Study, VeilbandError
from veilband.protocol.queries import Query, select

WEEKS = {"every": "week", "start": "2027-03-01", "end": "2027-03-24"}
GROUPS = [{"name": "arm", "categories": ["control", "coaching", "app"]}]


def test_a_later_end_and_new_labels_reach_an_analyst_who_joined_before(services, tmp_path):
    plan = services.add_study(make_study(name="amended", rounds=WEEKS))
    analyst = Analyst.join(*services.invite("analyst", study="amended"), tmp_path)
    with pytest.raises(VeilbandError, match="runs from 2027-03-01 to 2027-03-24"):
        analyst.query(start="2027-04-01")
    document = plan.study.to_document()
    document["rounds"]["end"], document["attributes"][0]["label"] = "2027-04-11", "Daily steps"
    with services.roster() as roster:
        roster.registry.amend(
            roster.registry.named("amended"), Study.from_document(document), services.clock()
        )
    for number in (0, 5):
        stock(services.folders["collector"], plan, number, noisy_reports(plan, 20))

    result = analyst.query(start="2027-04-01", by="round")
    assert [(one.last_day, one.estimates.reports) for one in result.answer.periods] == [
        ("2027-04-04", 0),
        ("2027-04-11", 20),
    ]
    assert result.study.attributes[0].title == analyst.study.attributes[0].title == "Daily steps"
    assert Analyst(tmp_path).query().reports == 40


def test_figures_among_groups_are_the_same_however_they_are_asked_for(services, tmp_path):
    plan = services.add_study(make_study(name="three arms", rounds=WEEKS | {"waves": [0, 12]}, groups=GROUPS))
    for number in (0, 1):
        stock(services.folders["collector"], plan, number, noisy_reports(plan, 900), strata=[0, 1, 2] * 300)
    analyst = Analyst.join(*services.invite("analyst", study="three arms"), tmp_path)
    whole, treated = analyst.query(by="wave"), {"Arm": ["app", "Coaching"]}
    part = analyst.query("a0", by="round", among=treated)
    assert [period.label for period in whole.answer.periods] == ["week 0", "week 12"]
    assert (part.reports, part.answer.among) == (1200, {"arm": ["coaching", "app"]})
    one = whole.share("a0", categories=[1], among=treated, period="week 12")
    other = part.share("a0", categories=[1], period="week 12")
    assert (other.estimate, other.low, other.high) == pytest.approx((one.estimate, one.low, one.high))
    for outside in ("control", ["control", "app"]):
        with pytest.raises(VeilbandError, match="holds only 'coaching', 'app'"):
            part.share("a0", categories=[1], among={"ARM": outside}, period="week 12")
    for among, cause in (
        ({"arms": "app"}, "Did you mean 'arm'"),
        ({"arm": "x"}, "no category"),
        ("arm", "such as"),
    ):
        with pytest.raises(VeilbandError, match=cause):
            analyst.query(among=among)


@pytest.mark.parametrize("keys", [{"by": "week"}, {"by": "month"}, {"start": date(2027, 3, 1)}])
def test_waves_have_no_dates_to_ask_for(keys):
    with pytest.raises(VeilbandError, match="group by round to see each wave"):
        select(Query(**keys), make_study(rounds=WEEKS | {"waves": [0, 12]}))


def test_an_analyst_takes_up_a_new_credential_and_names_a_service_that_is_down(services, tmp_path):
    first, second = services.invite("analyst", 2, "walk")
    analyst = Analyst.join(first, tmp_path)
    with services.roster() as roster:
        roster.revoke(first)
    Analyst.join(second, tmp_path)
    assert analyst.query().reports == 120
    services.stop("collector")
    try:
        with pytest.raises(VeilbandError, match="The collector did not answer"):
            analyst.query()
    finally:
        services.start("collector")
