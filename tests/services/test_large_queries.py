"""Every answer is bounded before it is computed, and is computed apart from the uploads."""

import signal
import threading
from datetime import date

import psutil
import pytest

from tests.deployment import deployed
from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from tests.services.wire import eventually, join
from veilband import Analyst, Study, VeilbandError
from veilband.collector import answers
from veilband.collector.studies import store_study
from veilband.protocol import problems
from veilband.protocol.messages import StudyStanding
from veilband.protocol.queries import Query, TooLarge, select
from veilband.service.database import Database

YEARS = {"every": "day", "start": date(2027, 1, 1), "end": date(2036, 12, 31)}


def wide(count):
    """A study with so many cross-tabs of the largest size."""
    pairs = [[f"a{at}", f"a{other}"] for at in range(8) for other in range(at)]
    return make_study((64,) * 8, name="wide", levels=[1], lowest_weight=1, crosstabs=pairs[:count])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("site")) as services:
        yield services
        assert "unexpected failure" not in services.log("collector")


def query_process(site):
    worker = psutil.Process(site.workers["collector"].processes[0].pid)
    (found,) = [child for child in worker.children() if child.cmdline()[-1].endswith("query_process")]
    return found


def test_answers_past_a_limit_are_refused_from_the_study_alone():
    labelled = [{"name": "a", "categories": [f"{at:0200}" for at in range(1000)]}]
    wordy = Study.from_document({"name": "wordy", "epsilon": 2, "attributes": labelled, "rounds": YEARS})
    for study, keys, unit in (
        (wide(28), {}, "shares"),
        (make_study((2,) * 20, rounds=YEARS), {"by": "round"}, "distributions"),
        (wordy, {"by": "month", "end": date(2036, 12, 31)}, None),
        (wordy, {"by": "week", "end": date(2030, 12, 31)}, "bytes"),
    ):
        if unit is None:
            select(Query(**keys), study)
            continue
        with pytest.raises(TooLarge, match=f"{unit}, and the limit is"):
            select(Query(**keys), study)
        select(Query(attributes=(), crosstabs=(), **keys), study)


def test_the_default_query_on_a_huge_study_gives_its_attributes_and_says_what_it_left_out(site, tmp_path):
    plan = site.add_study(wide(28))
    stock(site.folders["collector"], plan, 0, noisy_reports(plan, 500))
    first, second = site.invite("analyst", 2, "wide")
    assert "Name fewer attributes or cross-tabs" in join(first).query().detail
    analyst = Analyst.join(second, tmp_path)
    result = analyst.query()
    assert (len(result.rows()), result.crosstab_rows()) == (8 * 64, [])
    assert "Without the cross-tabs" in result.summary
    # This answer is long enough to wait on disk.
    assert len(analyst.query(crosstabs="a1,a0").crosstab_rows()) == 64 * 64
    with pytest.raises(VeilbandError, match="the limit is 500,000"):
        analyst.query(crosstabs=[[f"a{at}" for at in each] for each in plan.study.crosstabs])


def test_a_tally_travels_as_far_as_it_fits_and_reading_is_bounded_too(site, monkeypatch):
    groups = [{"name": "arm", "categories": ["a", "b"]}]
    plan = site.add_study(make_study((30, 40), name="arms", groups=groups))
    stock(site.folders["collector"], plan, 0, noisy_reports(plan, 200), strata=[0, 1] * 100)
    with Database(site.folders["collector"]) as database:
        stored, standing = store_study(database, plan.to_json()), StudyStanding(now=0, key_lifetime=1)

        def sent(**keys):
            (period,) = answers.answer_query(database, stored, Query(tally=True, **keys), standing, 0).periods
            assert period.estimates.reports == 200
            return period.tally

        about = {
            plan.questions[each.question].attributes for each in sent(attributes=("a0",)) if each.support
        }
        assert (0,) in about and (1,) not in about
        size = sum(plan.randomiser(at).cells + 4 for at in range(len(plan.questions)))
        for most, strata in ((2 * size, {0, 1}), (size, {-1}), (size - 1, set())):
            monkeypatch.setattr(answers, "MOST_SENT", most)
            assert {each.stratum for each in sent() or ()} == strata
        monkeypatch.setattr(answers, "MOST_READ", 1000)
        with pytest.raises(problems.Refused, match="too many tallies"):
            sent()


@pytest.mark.parametrize(("ending", "problem"), [(signal.SIGKILL, "internal"), (signal.SIGALRM, "bad-query")])
def test_uploads_go_on_while_a_query_is_stuck_and_queries_outlive_its_end(site, ending, problem):
    analyst, replies = join(site.invite("analyst", study="test")[0]), []
    before, process = analyst.count(), query_process(site)
    process.suspend()
    ticket_taken = threading.Thread(target=lambda: replies.append(analyst.query()))
    ticket_taken.start()
    try:
        for invitation in site.invite(count=20, study="test"):
            assert join(invitation).report() == ["stored"]
        assert not replies
    finally:
        process.send_signal(ending)
        process.resume() if ending != signal.SIGKILL else None
        ticket_taken.join()
    assert (replies[0].name, analyst.count()) == (problem, before + 20)


def test_the_query_process_ends_with_a_worker_that_is_killed(site):
    join(site.invite("analyst", study="test")[0]).count()
    process = query_process(site)
    site.kill("collector")
    try:
        eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    finally:
        site.start("collector")
