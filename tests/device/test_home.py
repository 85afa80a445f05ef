import datetime as dt
import pickle
import sqlite3
import stat
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import pytest

from tests.device.world import VALUES
from veilband import Device, VeilbandError
from veilband.device.home import opened
from veilband.device.ledger import Ledger
from veilband.privacy.reports import decode


def execute(home, script):
    with closing(sqlite3.connect(home / "ledger.sqlite")) as connection:
        connection.executescript(script)


@pytest.fixture
def first_format(tmp_path):
    execute(tmp_path, Path(__file__).with_name("home-format-1.sql").read_text())
    return tmp_path


def test_a_home_of_format_1_opens_whole(first_format):
    today = dt.date(2027, 3, 3)
    device = Device(first_format, clock=lambda: today)
    status = device.status()
    left, joined = status.studies
    assert (status.cap, status.spent, status.total) == (10, 5, Fraction(13, 2))
    assert (left.study, left.joined, left.spent) == ("pilot", False, 2)
    assert (joined.weight, joined.sent, joined.queued, joined.due) == (Fraction(3, 4), 1, 1, (today,))
    assert device.report(VALUES, "2027-03-01") == "already reported"
    with closing(sqlite3.connect(first_format / "ledger.sqlite")) as connection:
        ledger = Ledger(connection, today)
        (member,) = ledger.memberships().values()
        assert len(decode(member.plan, [ledger.queued(member.key)[0].report])) == 1
    assert member.credential not in repr(member)
    with pytest.raises(TypeError):
        pickle.dumps(member)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "Upgrade Veilband"),
        ("PRAGMA application_id = 0", "another program"),
        (None, "not a sound ledger"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(first_format, change, message):
    file = first_format / "ledger.sqlite"
    execute(first_format, change) if change else file.write_text("shopping list\n" * 100)
    before = file.read_bytes()
    for action in (Device.status, Device.sync, Device.leave, lambda device: device.report(VALUES)):
        with pytest.raises(VeilbandError, match=message):
            action(Device(first_format))
    assert (list(first_format.iterdir()), file.read_bytes()) == ([file], before)


def test_a_commit_asks_the_drive_to_empty_its_cache(first_format):
    with opened(first_format) as connection:
        assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_only_the_owner_can_read_a_home(world):
    world.join(world.study())
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (world.home, *world.home.iterdir())]
    assert modes == [0o700, 0o600]


def test_a_wrong_path_is_named_and_nothing_is_made(world):
    with pytest.raises(VeilbandError, match="device join"):
        Device(world.home)
    assert not world.home.exists()
    world.home.write_text("a file")
    with pytest.raises(VeilbandError, match="cannot be used"):
        world.join(world.study())
