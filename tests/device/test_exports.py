import msgspec
import pytest

from tests.device.world import GENDER, STEPS, daily, day, write_export
from veilband import VeilbandError

LOW, MIDDLE, HIGH = "<5000", "5000 to <7500", ">=10000"


@pytest.fixture
def export(tmp_path):
    return lambda steps, made: write_export(tmp_path / "steps.csv", steps, made)


def joined(world, today, attribute=STEPS, **keys):
    """A study with next to no noise, so that the test can read what was reported."""
    study = world.study(epsilon=20.0, attributes=[attribute], **keys)
    device = world.join(study, cap=1000)
    world.turn_to(today)
    return study, device


def outcomes(rounds):
    return [each.outcome for each in rounds]


def test_a_week_is_the_mean_of_its_days_with_a_value(world, export):
    study, device = joined(world, 16, rounds=daily(28, 4, every="week"))
    file = export({0: 2000, 1: 0, 2: 0, 6: 9000, 7: 12_000, 14: 100, 15: 100}, made=16)
    assert outcomes(device.report_export(file)) == ["sent", "sent"]
    assert world.revealed(study) == {0: MIDDLE, 1: HIGH}
    (waiting,) = device.report_export(file)
    assert (waiting.outcome, waiting.first_day) == ("not due", day(14))


@pytest.mark.parametrize("steps", [{0: 1, 1: 1, 2: 1, 3: 1}, {0: 1, 2: 0}, {-30: 1}, {3: 1}, {0: 0}])
def test_the_rounds_reported_do_not_depend_on_the_records(world, export, steps):
    study, device = joined(world, 3, rounds=daily(5))
    assert outcomes(device.report_export(export(steps, made=3))) == ["sent"] * 3
    assert world.revealed(study) == {number: LOW if steps.get(number) else "missing" for number in range(3)}


def test_an_old_export_does_not_spend_later_rounds(world, export):
    study, device = joined(world, 4, rounds=daily(4))
    old = export({0: 100, 1: 50}, made=1)
    assert outcomes(device.report_export(old)) == ["sent"]
    (waiting,) = device.report_export(old)
    assert waiting.outcome == "not due" and "made on 2027-03-02" in waiting.reason
    assert outcomes(device.report_export(export({1: 6000}, made=4), made_on=day(2))) == ["sent"]
    assert outcomes(device.report_export(export({3: 10_000}, made=4), date=day(3))) == ["sent"]
    assert world.revealed(study) == {0: LOW, 1: MIDDLE, 3: HIGH}


def test_a_file_without_a_date_of_its_own_spends_nothing_until_it_is_given_one(world, export):
    study, device = joined(world, 4, rounds=daily(4))
    loose = export({-365: 100}, made=None)
    with pytest.raises(VeilbandError, match="--made-on"):
        device.report_export(loose)
    with pytest.raises(VeilbandError, match="cannot have been made on"):
        device.report_export(loose, made_on=day(365))
    assert outcomes(device.report_export(loose, made_on=day(-364))) == ["not due"]
    assert (device.status().spent, world.stored(study)) == (0, [])


def test_a_preview_shows_the_days_and_categories_and_spends_nothing(world, export):
    study, device = joined(
        world, 14, STEPS | {"label": "Daily steps", "unit": "steps"}, rounds=daily(14, 2, every="week")
    )
    world.requests.clear()
    preview = device.preview_export(export({-1: 1, 0: 2000, 6: 9000}, made=14))
    shown = [(each.days, *msgspec.structs.astuple(*each.answers)) for each in preview.rounds]
    assert shown == [
        ((day(0), day(6)), "Daily steps", "5500 steps", MIDDLE),
        ((), "Daily steps", "", "missing"),
    ]
    assert (device.status().spent, world.requests) == (0, [])
    assert "5500" not in repr(preview)
    assert outcomes(device.send(preview)) == ["sent"] * 2
    assert outcomes(device.send(preview)) == ["already reported"] * 2
    assert world.revealed(study) == {0: MIDDLE, 1: "missing"}


@pytest.mark.parametrize(("made", "date", "band"), [(9, None, HIGH), (2, None, MIDDLE), (9, day(0), LOW)])
def test_a_study_without_rounds_takes_the_last_complete_day(world, export, made, date, band):
    study, device = joined(world, 9)
    file = export({0: 100, 1: 6000, 2: 11_000, 9: 100}, made)
    assert outcomes(device.report_export(file, date=day(9))) == ["not due"]
    assert outcomes(device.report_export(file, date=date)) == ["sent"]
    assert outcomes(device.report_export(file)) == ["already reported"]
    assert world.revealed(study) == {0: band}


@pytest.mark.parametrize("steps", [{-900: 100}, {0: 0}], ids=["an old record", "no record"])
def test_a_required_measure_without_a_value_is_drawn_and_never_taken_from_another_day(world, export, steps):
    study, device = joined(world, 14, STEPS | {"required": True}, rounds=daily(14))
    assert outcomes(device.report_export(export(steps, made=14))) == ["sent"] * 14
    # False alarms: 4 / 4^14, or 1.5e-8.
    assert len(set(world.revealed(study).values())) > 1


def test_a_given_value_overrules_the_export(world, export):
    study, device = joined(world, 1)
    device.report_export(export({0: 100}, made=1), {"Steps": 11_000})
    assert world.revealed(study) == {0: HIGH}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ([STEPS, GENDER], "'gender' is required"),
        ([{"name": "steps", "categories": [100, 200]}], "categories and not bands"),
        ([{"name": "mood", "edges": [3]}], "none of what an export gives"),
    ],
)
def test_a_study_that_the_export_cannot_feed_is_refused_before_any_round_is_due(
    world, export, attributes, message
):
    device = world.join(world.study(attributes=attributes, rounds=daily(2)))
    with pytest.raises(VeilbandError, match=message):
        device.report_export(export({0: 100}, made=0))
