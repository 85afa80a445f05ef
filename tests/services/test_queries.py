from datetime import date

import pytest

from tests.helpers import make_study
from tests.services.wire import post, sealed, upload
from veilband.errors import DataError
from veilband.protocol import messages
from veilband.protocol.queries import Query, select
from veilband.protocol.sealing import Direction

SPRING = {
    "every": "day",
    "start": date(2027, 3, 24),
    "end": date(2027, 4, 8),
    "per_device": 3,
    "grace_days": 30,
}


def test_date_ranges_and_groupings(services, new_cohort):
    services.clock.set(date(2027, 4, 9))
    cohort = new_cohort(rounds=SPRING)
    for device, rounds in zip(cohort.devices(3), [(0, 7, 8), (0, 6, 15), (8,)], strict=True):
        assert [device.report(number) for number in rounds] == [["stored"]] * len(rounds)
    analyst = cohort.analyst()
    services.close(cohort.name)

    def periods(**keys):
        return [(one.label, one.last_day, one.estimates.reports) for one in analyst.query(**keys).periods]

    assert periods() == [("all", "2027-04-08", 7)]
    assert periods(start=date(2027, 3, 30), end=date(2027, 3, 31)) == [("all", "2027-03-31", 2)]
    assert periods(by="month") == [("2027-03-24", "2027-03-31", 4), ("2027-04-01", "2027-04-08", 3)]
    assert periods(by="week", start=date(2027, 3, 25)) == [
        ("2027-03-25", "2027-03-30", 1),
        ("2027-03-31", "2027-04-06", 3),
        ("2027-04-07", "2027-04-08", 1),
    ]
    assert [count for *_, count in periods(by="round")] == [2, 0, 0, 0, 0, 0, 1, 1, 2, 0, 0, 0, 0, 0, 0, 1]


def test_pooling_rounds_of_repeat_reporters_widens_the_intervals(services, new_cohort):
    """At ε = 20 the chance that any of these 120 reports is changed by noise is below 1e-6."""
    services.clock.set(date(2027, 4, 9))
    widths = []
    for per_device in (1, 3):
        cohort = new_cohort((2,), epsilon=20, rounds=SPRING | {"per_device": per_device})
        for at, device in enumerate(cohort.devices(60)):
            device.report(at % 3, [at % 2])
        services.close(cohort.name)
        share = cohort.analyst().query().periods[0].estimates.attributes[0].shares[0]
        widths.append(share.high - share.low)
    assert widths[1] / widths[0] == pytest.approx(3**0.5, rel=0.15)


def test_a_query_reads_only_tallies(services, cohort):
    analyst = cohort.analyst()
    upload(services.collector_url, *(device.envelope() for device in cohort.devices(20)))
    before = analyst.query()
    own = "study = (SELECT id FROM studies WHERE pin = :pin)"
    services.sql("collector", f"DELETE FROM reports WHERE {own}", pin=messages.pin_of(cohort.plan.to_json()))
    assert analyst.query() == before
    assert before.periods[0].estimates.reports == 20


def test_bad_queries(services, cohort):
    analyst = cohort.analyst()
    assert "Did you mean 'a0'" in analyst.query(attributes=("a00",)).detail
    for confidence in (0, 1, 95):
        assert analyst.query(confidence=confidence).name == "bad-query"
    cohort.device().report()
    services.close(cohort.name)
    for extreme in (5e-324, 1 - 2**-53):
        assert analyst.query(confidence=extreme).confidence == extreme
    assert analyst.query(by="week").name == "bad-query"
    assert analyst.query(attributes=("a0",) * 30_000).name == "too-large"
    for content in (b"[" * 10_000, b'{"by": "hour"}', b'{"start": "soon"}', b'{"other": 1}'):
        envelope = sealed(analyst.ticket(), content, Direction.QUERY)
        assert post(services.collector_url, messages.QUERIES, envelope).name == "malformed"


@pytest.mark.parametrize(
    ("keys", "attributes", "crosstabs"),
    [
        ({}, (0, 1, 2), ((0, 1),)),
        ({"crosstabs": ()}, (0, 1, 2), ()),
        ({"attributes": (" A2", "a0", "a0")}, (0, 2), ()),
        ({"crosstabs": (("a1", "a0"),)}, (), ((0, 1),)),
        ({"attributes": ("a2",), "crosstabs": (("a0", "a1"),)}, (2,), ((0, 1),)),
    ],
)
def test_what_a_query_selects(keys, attributes, crosstabs):
    selection = select(Query(**keys), make_study((2, 3, 4), crosstabs=[["a0", "a1"]]))
    assert (selection.attributes, selection.crosstabs) == (attributes, crosstabs)


def test_a_round_is_taken_whole():
    study = make_study(rounds=SPRING | {"every": "week"})
    assert select(Query(start=date(2027, 3, 30), end=date(2027, 3, 31)), study).periods == (range(2),)
    assert select(Query(by="month"), study).periods == (range(2), range(2, 3))


@pytest.mark.parametrize(
    ("every", "keys", "cause"),
    [
        ("day", {"start": date(2028, 1, 2), "end": date(2028, 1, 1)}, "Swap the dates"),
        ("day", {"end": date(2027, 1, 1)}, "runs from 2027-03-24"),
        ("day", {"start": date.max}, "runs from 2027-03-24"),
        ("day", {"crosstabs": (("a0", "a1"),)}, "no cross-tab"),
        ("day", {"by": "round"}, "the limit is 500,000"),
        ("month", {"by": "week"}, "Group by month"),
    ],
)
def test_a_query_that_does_not_fit(every, keys, cause):
    study = make_study((1000, 2), rounds=SPRING | {"every": every, "end": date(2029, 1, 1)})
    with pytest.raises(DataError, match=cause):
        select(Query(**keys), study)
