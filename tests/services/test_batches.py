"""Estimates move by whole batches, so that no two answers differ by one report."""

import random
from collections import defaultdict
from datetime import UTC, date, datetime

import msgspec
import pytest

from tests.helpers import make_study
from tests.operations.stock import noisy_reports, stock
from tests.services.wire import join, upload
from veilband.collector.closing import count_closed
from veilband.privacy.reports import decode
from veilband.protocol.messages import StudyStanding, pin_of
from veilband.stats.answers import unpacked
from veilband.stats.tally import Tally

DAYS = {"every": "day", "start": date(2027, 3, 1), "end": date(2027, 3, 3), "per_device": 3, "grace_days": 5}
GROUPS = [{"name": "arm", "categories": ["control", "coaching"]}, {"name": "site", "categories": ["n", "s"]}]


def add(cohort, count, number=0):
    stock(cohort.services.folders["collector"], cohort.plan, number, noisy_reports(cohort.plan, count))


def counts(analyst, **keys):
    """For each period, the reports in its estimates and those that wait."""
    return [(period.estimates.reports, period.waiting) for period in analyst.query(**keys).periods]


def shown(analyst):
    """All that an answer says, but for how many reports wait."""
    answer = msgspec.to_builtins(analyst.query(tally=True))
    del answer["periods"][0]["waiting"]
    return answer


def test_asking_before_and_after_an_upload_shows_nothing_of_it(cohort):
    analyst, moved = cohort.analyst(), []
    before = shown(analyst)
    for count, device in enumerate(cohort.devices(42, level=1), 1):
        assert [device.report(), device.report()] == [["stored"], ["repeat"]]
        if before != (before := shown(analyst)):
            moved.append(count)
    assert (moved, counts(analyst)) == ([20, 40], [(40, 2)])


def test_neither_a_restart_nor_a_repair_releases_a_report(services, cohort, command):
    analyst = cohort.analyst()
    add(cohort, 20)
    add(cohort, 1)
    before = shown(analyst)
    own = "study = (SELECT id FROM studies WHERE pin = :pin)"
    services.sql("collector", f"DELETE FROM tallies WHERE {own}", pin=pin_of(cohort.plan.to_json()))
    assert (
        "repaired"
        in command("collector", "recount", services.path, "--study", cohort.name, "--repair").stdout
    )
    services.kill("collector")
    services.start("collector")
    assert (shown(analyst), counts(analyst)) == (before, [(20, 1)])
    add(cohort, 19)
    assert counts(analyst) == [(40, 0)]


def test_every_range_and_group_holds_whole_batches_of_each_round_and_stratum(services, new_cohort):
    services.clock.set(date(2027, 3, 3))
    cohort, generator = new_cohort(rounds=DAYS, groups=GROUPS), random.Random(6)
    plan, analyst = cohort.plan, cohort.analyst()
    released, waiting = defaultdict(list), defaultdict(list)
    for _ in range(25):
        number, reports = generator.randrange(3), list(noisy_reports(plan, generator.choice([1, 7, 50])))
        strata = generator.choices(range(4), k=len(reports))
        stock(services.folders["collector"], plan, number, reports, strata=strata)
        for report, stratum in zip(reports, strata, strict=True):
            waiting[number, stratum].append(report)
        for key in [key for key in waiting if len(waiting[key]) >= 20]:
            released[key] += waiting.pop(key)

        first, last = sorted(generator.choices(range(3), k=2))
        among = generator.choice(
            [
                {},
                {"arm": "control"},
                {"site": "s"},
                {"arm": ("coaching", "control")},
                {"arm": "coaching", "site": "n"},
            ]
        )
        by, days = (
            generator.choice(["all", "round"]),
            {"start": date(2027, 3, 1 + first), "end": date(2027, 3, 1 + last)},
        )
        spans = [range(first, last + 1)] if by == "all" else [[at] for at in range(first, last + 1)]
        for period, span in zip(
            analyst.query(among=among, by=by, tally=True, **days).periods, spans, strict=True
        ):
            keys = [(at, stratum) for at in span for stratum in plan.study.strata_among(among)]
            expected = sum((Tally.of(decode(plan, released[key]), key[1]) for key in keys), Tally(plan))
            assert unpacked(plan, period.tally) == expected
            assert period.estimates.reports_by_level == tuple(expected.reports_by_level)
            assert period.waiting == sum(len(waiting[key]) for key in keys)
    assert any(released.values())


def test_a_round_that_closes_releases_its_rest_and_one_that_only_seemed_to_batches_again(
    services, new_cohort
):
    services.clock.set(date(2027, 3, 2))
    cohort = new_cohort(rounds=DAYS)
    analyst = cohort.analyst()
    add(cohort, 19)
    add(cohort, 3, 1)
    assert counts(analyst, by="round") == [(0, 19), (0, 3), (0, 0)]
    services.clock.set(datetime(2027, 3, 7, 13, tzinfo=UTC))
    assert counts(analyst, by="round") == [(19, 0), (0, 3), (0, 0)]
    services.clock.set(date(2027, 3, 2))
    assert cohort.device().report(0) == ["stored"]
    assert counts(analyst, by="round") == [(19, 1), (0, 3), (0, 0)]
    services.clock.set(date(2027, 4, 1))
    assert counts(analyst) == [(23, 0)]


def test_a_ticket_from_a_round_s_last_moment_does_not_move_the_estimates_alone(services, new_cohort):
    services.clock.set(datetime(2027, 3, 7, 11, 59, tzinfo=UTC))
    cohort = new_cohort(rounds=DAYS)
    analyst, late = cohort.analyst(), cohort.device().envelope(0)
    add(cohort, 5)
    services.clock.advance(290)
    assert counts(analyst) == [(0, 5)]
    assert upload(services.collector_url, late) == ["stored"]
    services.clock.advance(200)
    assert counts(analyst) == [(6, 0)]


@pytest.mark.parametrize(
    ("authority", "collector", "closed"), [(30, 0, 0), (0, 30, 0), (30, 7, 2), (30, 30, 3)]
)
def test_one_service_s_clock_alone_closes_no_round(authority, collector, closed):
    start = datetime(2027, 3, 1, 13, tzinfo=UTC).timestamp()
    standing = StudyStanding(now=start + 86_400 * authority, key_lifetime=300)
    assert count_closed(make_study(rounds=DAYS), standing, start + 86_400 * collector) == closed


def test_closing_a_study_releases_its_last_reports_and_lets_no_other_in(services, new_cohort):
    cohort = new_cohort(groups=GROUPS)
    analyst = cohort.analyst()
    for arm, count in (("control", 2), ("coaching", 3)):
        for invitation in services.invite("device", count, cohort.name, {"arm": arm, "site": "s"}):
            assert join(invitation).report() == ["stored"]
    assert counts(analyst, among={"arm": "coaching"}) == [(0, 3)]
    services.close(cohort.name)
    assert [counts(analyst, among={"arm": arm}) for arm in ("control", "coaching")] == [[(2, 0)], [(3, 0)]]
    # As if its key had been fetched just before the study closed.
    (late,) = stock(services.folders["collector"], cohort.plan, 0, noisy_reports(cohort.plan, 1))
    assert (late.problem.name, counts(analyst)) == ("round-closed", [(5, 0)])
