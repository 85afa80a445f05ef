"""A short form of benchmarks/chaos.py, which makes its own checks."""

import pytest

from benchmarks.chaos import chaos


@pytest.mark.parametrize("database", ["postgres", "sqlite"])
def test_every_acknowledged_report_counts_once_through_kills_and_a_database_crash(tmp_path, database):
    figures = chaos(tmp_path, database, uploads=2400, kills=2)
    assert figures["acknowledged"] == figures["counted"] == 2400
    assert figures["requests without a reply"] > 0
