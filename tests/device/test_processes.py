import subprocess
import sys
from pathlib import Path

import pytest

from tests.device.world import START, WIDE, daily


@pytest.fixture
def crash(world):
    def run(mode, days):
        study = world.study(epsilon=0.125, attributes=WIDE, rounds=daily(days, grace_days=days))
        device, log = world.join(study), world.folder / "sealed"
        world.turn_to(days)
        program = [sys.executable, Path(__file__).with_name("crashing.py")]
        arguments = map(str, (mode, world.home, START, days, log))
        done = subprocess.run([*program, *arguments], capture_output=True, text=True, timeout=300, check=True)
        assert done.stderr == ""

        sealed = {
            (int(n), bytes.fromhex(report)) for n, report in map(str.split, log.read_text().splitlines())
        }
        assert sorted(sealed) == world.stored(study)
        assert len({report for _, report in sealed}) == days
        (status,) = device.status().studies
        assert (status.spent, status.sent, status.queued) == (days / 8, days, 0)
        lines = [line.split(" ", 1) for line in done.stdout.splitlines()]
        return [sorted(outcome for n, outcome in lines if int(n) == number) for number in range(days)]

    return run


def test_processes_on_one_home_share_one_noisy_report(crash):
    assert crash("race", 10) == [["already reported"] * 3 + ["sent"]] * 10


def test_a_kill_at_any_step_never_draws_twice_or_loses_the_report(crash):
    rounds = crash("kill", 36)
    assert rounds[0] == ["killed", "sent"]
    # The last process outlived its count, so every step was reached.
    assert rounds[-1] == ["already reported", "sent"]
